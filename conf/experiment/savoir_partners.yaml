# @package _global_
# One SAVOIR model, trained once, against other partners.
defaults:
  - override /method: savoir

hydra:
  mode: MULTIRUN
