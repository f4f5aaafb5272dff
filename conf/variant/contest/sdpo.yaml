# @package _global_
# SDPO. Every number is [ours].
defaults:
  - override /method: sdpo

method:
  dpo: {optimizer: muon, learning_rate: 1.0e-4}  # the best of eight trials
