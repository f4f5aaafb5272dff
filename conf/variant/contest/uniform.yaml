# @package _global_
# Sotopia-RL's uniform credit, with the savoir row's reward model. Every number is [ours].
defaults:
  - override /method: sotopia_rl
  - override /credit: uniform

method:
  episodes: 6144
  grpo: {optimizer: adamw, learning_rate: 1.0e-3}  # the best of eight trials
  validation: {every: 36}
