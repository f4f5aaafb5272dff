# @package _global_
# The first steps train replies alone, and the rest plans alone.
defaults:
  - override /method: lhrl_vgr

method:
  schedule:
    order: reply_then_plan
