# @package _global_
# Filtered cloning. Every number is [ours], and untuned.
defaults:
  - override /method: filtered_cloning

method:
  sft: {optimizer: adamw, learning_rate: 3.0e-4}
