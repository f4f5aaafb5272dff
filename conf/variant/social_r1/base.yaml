# @package _global_
# The model as RL would find it, asked for the same four stages.
defaults:
  - override /method: social_r1

method:
  rl: false
