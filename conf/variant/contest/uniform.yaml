# @package _global_
# Sotopia-RL's uniform credit, with the savoir row's reward model. Every number is [ours], and untuned.
defaults:
  - override /method: sotopia_rl
  - override /credit: uniform

method:
  episodes: 6144
  grpo: {optimizer: adamw, learning_rate: 2.0e-4}
  validation: {every: 36}
