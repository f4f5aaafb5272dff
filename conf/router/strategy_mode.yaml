# @package _global_
# [reported] The mode that each strategy names. The clone learns to name one.
method:
  router:
    _target_: socialexp.methods.lhrl_vgr.routers.StrategyMode

policy:
  dialogue:
    names_mode: true
