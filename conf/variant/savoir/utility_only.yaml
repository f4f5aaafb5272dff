# @package _global_
# Expected utility, without Shapley values.
defaults:
  - override /method: savoir
  - override /credit: utility_only
