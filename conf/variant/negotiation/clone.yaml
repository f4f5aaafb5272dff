# @package _global_
# The clone, before any RL.
defaults:
  - override /method: cloning
