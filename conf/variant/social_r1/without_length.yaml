# @package _global_
# Every reward but length.
defaults:
  - override /method: social_r1

method:
  rewards:
    length: {enabled: false}
