# @package _global_
defaults:
  - override /method: lhrl_vgr
