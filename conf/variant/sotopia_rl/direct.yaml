# @package _global_
# Direct credit, for the goal alone.
defaults:
  - override /method: sotopia_rl
  - override /credit: direct

method:
  credit:
    weights: {relationship: 0, knowledge: 0}
