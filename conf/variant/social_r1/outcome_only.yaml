# @package _global_
# The right answer in the right format, and nothing else.
defaults:
  - override /method: social_r1

method:
  rewards:
    structure: {enabled: false}
    content: {enabled: false}
    length: {enabled: false}
