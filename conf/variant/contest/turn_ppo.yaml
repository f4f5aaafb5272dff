# @package _global_
# Turn-level PPO. Every number is [ours].
defaults:
  - override /method: turn_ppo

method:
  grpo: {optimizer: muon, learning_rate: 3.0e-3}  # the best of eight trials
  validation: {every: 12}
