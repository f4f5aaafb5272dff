# @package _global_
# Every reward but structure.
defaults:
  - override /method: social_r1

method:
  rewards:
    structure: {enabled: false}
