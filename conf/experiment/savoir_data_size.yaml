# @package _global_
# SAVOIR by the number of utterances that get credit. Larger rows reuse the smaller ones' rollouts.
defaults:
  - override /method: savoir

hydra:
  mode: MULTIRUN
