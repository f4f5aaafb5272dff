# @package _global_
# SAVOIR.
defaults:
  - override /method: savoir
