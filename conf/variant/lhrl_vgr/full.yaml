# @package _global_
# LHRL-VGR as it is: joint training, routed by variance.
defaults:
  - override /method: lhrl_vgr
