# @package _global_
# [ours] The strategy-following reward for every group of replies.
method:
  router:
    _target_: socialexp.methods.lhrl_vgr.routers.Always
    reward: follow
