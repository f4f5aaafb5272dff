# @package _global_
# Singular credit, for the goal alone.
defaults:
  - override /method: sotopia_rl
  - override /credit: singular

method:
  credit:
    weights: {relationship: 0, knowledge: 0}
