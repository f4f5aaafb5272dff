# @package _global_
# Finished runs play each other on `benchmark`. The keys are in _crossplay.yaml.
defaults:
  - _crossplay
  - _self_
  - override /method: none

task: ${crossplay}
