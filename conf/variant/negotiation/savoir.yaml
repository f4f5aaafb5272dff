# @package _global_
# SAVOIR with our additions, as the experiment's preset states it.
defaults:
  - override /method: savoir
