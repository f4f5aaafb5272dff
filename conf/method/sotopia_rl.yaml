# @package _global_
# Sotopia-RL: SAVOIR's stages, numbers and presets, with a judge's ratings as the credit.
defaults:
  - savoir
  - _self_
  - override /credit: direct

method:
  name: sotopia_rl
