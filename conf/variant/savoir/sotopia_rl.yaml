# @package _global_
# The baseline: the same pipeline with Sotopia-RL's credit.
defaults:
  - override /method: sotopia_rl
