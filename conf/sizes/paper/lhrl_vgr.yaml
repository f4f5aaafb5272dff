# @package _global_
defaults:
  - optional /sizes/_pairs: lhrl_vgr_${model}_${data}
