# @package _global_
# The control: SAVOIR's run, with each group's rewards dealt out at random.
defaults:
  - /variant/negotiation/savoir

method:
  shuffle_rewards: true
