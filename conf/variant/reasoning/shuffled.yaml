# @package _global_
# The control: all five rewards, with each group's totals dealt out at random.
defaults:
  - /variant/social_r1/full

method:
  shuffle_rewards: true
