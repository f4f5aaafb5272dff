# @package _global_
# No gate: replies always earn the strategy-following reward.
defaults:
  - override /method: lhrl_vgr
  - override /router: always_follow
