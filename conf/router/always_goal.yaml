# @package _global_
# [ours] The goal reward for every group of replies.
method:
  router:
    _target_: socialexp.methods.lhrl_vgr.routers.Always
    reward: goal
