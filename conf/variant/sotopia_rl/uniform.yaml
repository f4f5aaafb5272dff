# @package _global_
# Uniform credit, for the goal alone.
defaults:
  - override /method: sotopia_rl
  - override /credit: uniform

method:
  credit:
    weights: {relationship: 0, knowledge: 0}
