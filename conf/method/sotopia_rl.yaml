# @package _global_
defaults:
  - _credit_pipeline
  - /credit: direct
  - _self_

method:
  name: sotopia_rl
