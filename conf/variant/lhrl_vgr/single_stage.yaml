# @package _global_
# Plan and reply in one completion, which earns the goal reward.
defaults:
  - override /method: lhrl_vgr
  - override /policy: tsr_single
