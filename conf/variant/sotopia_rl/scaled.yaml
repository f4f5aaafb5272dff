# @package _global_
# Scaled credit, for the goal alone.
defaults:
  - override /method: sotopia_rl
  - override /credit: scaled

method:
  credit:
    weights: {relationship: 0, knowledge: 0}
