# @package _global_
# Routed by the mode that the strategy names.
defaults:
  - override /method: lhrl_vgr
  - override /router: strategy_mode
