# @package _global_
# [reported] The goal reward where the replies' goal scores vary, and otherwise strategy following.
method:
  router:
    _target_: socialexp.methods.lhrl_vgr.routers.VarianceGate
    threshold: 1.0  # [ours] the population variance of the scores (0..10) must be above it
