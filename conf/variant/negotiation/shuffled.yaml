# @package _global_
# The control: SAVOIR's run, with the rewards shuffled within each group.
defaults:
  - override /method: savoir

method:
  shuffle_rewards: true
