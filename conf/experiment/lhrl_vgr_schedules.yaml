# @package _global_
# LHRL-VGR's joint training against one level at a time, and against a single stage.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      variant: lhrl_vgr/full,lhrl_vgr/plan_then_reply,lhrl_vgr/reply_then_plan,lhrl_vgr/single_stage
