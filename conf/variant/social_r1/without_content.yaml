# @package _global_
# Every reward but content.
defaults:
  - override /method: social_r1

method:
  rewards:
    content: {enabled: false}
