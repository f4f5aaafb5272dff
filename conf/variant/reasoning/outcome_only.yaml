# @package _global_
# RL rewards only the right answer in the right format.
defaults:
  - override /method: social_r1

method:
  rewards:
    structure: {enabled: false}
    content: {enabled: false}
    length: {enabled: false}
