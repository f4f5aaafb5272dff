# @package _global_
# GRPO on whole episodes.
defaults:
  - override /method: episode_grpo
