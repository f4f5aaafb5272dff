# @package _global_
# [ours] all.
benchmark:
  limit: 96
  max_turns: 4
