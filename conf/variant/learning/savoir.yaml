# @package _global_
defaults:
  - /variant/learning/_savoir
  - override /method: savoir
