# @package _global_
# Turn-level PPO. Every number is [ours], and untuned.
defaults:
  - override /method: turn_ppo

method:
  grpo: {optimizer: adamw, learning_rate: 3.0e-4}
  validation: {every: 12}
