# @package _global_
# Shapley values, without rollouts.
defaults:
  - override /method: savoir
  - override /credit: shapley_only
