# @package _global_
# The first steps train plans alone, and the rest replies alone.
defaults:
  - override /method: lhrl_vgr

method:
  schedule:
    order: plan_then_reply
