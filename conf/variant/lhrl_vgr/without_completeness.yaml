# @package _global_
# A plan earns only the goal reward of its replies.
defaults:
  - override /method: lhrl_vgr

method:
  alpha: 0.0
