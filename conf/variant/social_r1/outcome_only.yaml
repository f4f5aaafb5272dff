# @package _global_
# The right answer in the right format, and nothing else.
defaults:
  - override /method: social_r1

method:
  rewards: {structure: null, content: null, length: null}
