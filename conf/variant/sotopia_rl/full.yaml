# @package _global_
# Direct credit on goal, relationship and knowledge.
defaults:
  - override /method: sotopia_rl
