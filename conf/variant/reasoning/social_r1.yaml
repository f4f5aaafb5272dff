# @package _global_
# All five rewards.
defaults:
  - /variant/social_r1/full
