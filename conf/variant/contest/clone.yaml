# @package _global_
# The cloned model, from which every other row starts.
defaults:
  - override /method: cloning
