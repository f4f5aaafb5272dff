# @package _global_
# The control: SAVOIR's run, with each group's rewards dealt out at random.
defaults:
  - override /method: savoir

method:
  shuffle_rewards: true
