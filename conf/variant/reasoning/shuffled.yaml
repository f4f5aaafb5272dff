# @package _global_
# The control: all five rewards, with the total rewards shuffled within each group.
defaults:
  - override /method: social_r1

method:
  shuffle_rewards: true
