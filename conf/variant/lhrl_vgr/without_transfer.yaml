# @package _global_
# A plan earns only its completeness.
defaults:
  - override /method: lhrl_vgr

method:
  alpha: 1.0
