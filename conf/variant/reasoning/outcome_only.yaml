# @package _global_
# The right answer in the right format, and nothing else.
defaults:
  - /variant/social_r1/outcome_only
