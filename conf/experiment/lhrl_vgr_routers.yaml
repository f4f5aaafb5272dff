# @package _global_
# LHRL-VGR's variance gate against other ways to choose the replies' reward.
benchmark:
  seats: ${by_scale:both,listed}  # [ours] both seats of SOTOPIA-Hard, as in the other dialogue tables

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      variant: lhrl_vgr/full,lhrl_vgr/dialogue_mode,lhrl_vgr/strategy_mode,lhrl_vgr/always_goal,lhrl_vgr/always_follow
