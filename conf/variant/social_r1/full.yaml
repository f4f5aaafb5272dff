# @package _global_
# All five rewards.
defaults:
  - override /method: social_r1
