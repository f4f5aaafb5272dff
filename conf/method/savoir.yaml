# @package _global_
defaults:
  - _credit_pipeline
  - /credit: shapley
  - _self_

method:
  name: savoir
