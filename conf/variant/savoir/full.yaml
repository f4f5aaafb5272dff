# @package _global_
# SAVOIR as it is.
defaults:
  - override /method: savoir
