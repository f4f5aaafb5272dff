# @package _global_
# LHRL-VGR's variance gate against other ways to choose the replies' reward.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      variant: lhrl_vgr/full,lhrl_vgr/dialogue_mode,lhrl_vgr/strategy_mode,lhrl_vgr/always_goal,lhrl_vgr/always_follow
