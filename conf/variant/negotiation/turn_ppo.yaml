# @package _global_
# Turn-level PPO.
defaults:
  - override /method: turn_ppo
