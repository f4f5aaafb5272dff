# @package _global_
# Cloning and then RL, with episode GRPO's numbers and presets. An RL method of your own builds on this file.
defaults:
  - cloning
  - _grpo
  - _self_
  - override /preset_method: episode_grpo

method:
  grpo:  # [ours] all
    learning_rate: 5.0e-6
    kl: 0.04
    steps: 200
