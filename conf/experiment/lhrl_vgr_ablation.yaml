# @package _global_
# LHRL-VGR's ablation: what each of a plan's two rewards adds.
benchmark:
  seats: ${by_scale:both,listed}  # [ours] both seats of SOTOPIA-Hard, as in the other dialogue tables

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      variant: lhrl_vgr/full,lhrl_vgr/without_completeness,lhrl_vgr/without_transfer
