# @package _global_
# No gate: replies always earn the goal reward.
defaults:
  - override /method: lhrl_vgr
  - override /router: always_goal
