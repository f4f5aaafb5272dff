# @package _global_
# The full Social-R1, with all five rewards.
defaults:
  - override /method: social_r1
