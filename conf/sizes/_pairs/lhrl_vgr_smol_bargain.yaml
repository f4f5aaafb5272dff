# @package _global_
# model=smol data=bargain is the laptop's set-up, whatever the scale.
defaults:
  - /sizes/laptop/lhrl_vgr
