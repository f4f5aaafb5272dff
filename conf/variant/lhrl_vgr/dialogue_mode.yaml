# @package _global_
# Routed by a mode that is fixed for the dialogue.
defaults:
  - override /method: lhrl_vgr
  - override /router: dialogue_mode
