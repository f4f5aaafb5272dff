# @package _global_
defaults:
  - /model: smol
  - /data: false_belief
  - /benchmark: false_belief
