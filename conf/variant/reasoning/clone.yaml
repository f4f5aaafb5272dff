# @package _global_
# The warm start, before any RL.
defaults:
  - /variant/social_r1/base
