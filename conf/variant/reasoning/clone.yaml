# @package _global_
# The warm start, before any RL.
defaults:
  - override /method: social_r1

method:
  rl: false
