# @package _global_
# LHRL-VGR's joint training against one level at a time, and against a single stage.
benchmark:
  seats: ${by_scale:both,listed}  # [ours] both seats of SOTOPIA-Hard, as in the other dialogue tables

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      variant: lhrl_vgr/full,lhrl_vgr/plan_then_reply,lhrl_vgr/reply_then_plan,lhrl_vgr/single_stage
