# @package _global_
# Filtered cloning. Every number is [ours].
defaults:
  - override /method: filtered_cloning

method:
  sft: {optimizer: muon, learning_rate: 1.0e-3}  # the best of eight trials
