# @package _global_
# [ours] Both seats of SOTOPIA-Hard, as in the other dialogue tables.
benchmark:
  seats: both
