# @package _global_
# [reported] A mode fixed for the whole dialogue. [ours] It is train_judge's label for the scenario.
method:
  router:
    _target_: socialexp.methods.lhrl_vgr.routers.DialogueMode
    judge: ${train_judge}
