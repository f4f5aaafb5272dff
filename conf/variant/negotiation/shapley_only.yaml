# @package _global_
# SAVOIR without rollouts: the talk stops where a history does, and both sides name their shares.
defaults:
  - override /method: savoir
  - override /credit: shapley_only
