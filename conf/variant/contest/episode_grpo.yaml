# @package _global_
# GRPO on whole episodes. Every number is [ours], and untuned.
defaults:
  - override /method: episode_grpo

method:
  grpo: {optimizer: adamw, learning_rate: 3.0e-4}
  validation: {every: 12}
