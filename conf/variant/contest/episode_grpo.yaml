# @package _global_
# GRPO on whole episodes. Every number is [ours].
defaults:
  - override /method: episode_grpo

method:
  grpo: {optimizer: adamw, learning_rate: 1.0e-3}  # the best of eight trials
  validation: {every: 12}
