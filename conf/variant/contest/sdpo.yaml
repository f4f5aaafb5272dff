# @package _global_
# SDPO. Every number is [ours], and untuned.
defaults:
  - override /method: sdpo

method:
  dpo: {optimizer: adamw, learning_rate: 1.0e-4}
