# @package _global_
# The control: LHRL-VGR's run, with each group's rewards dealt out at random.
defaults:
  - override /method: lhrl_vgr

method:
  shuffle_rewards: true
