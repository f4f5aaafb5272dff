# @package _global_
# The model plays both seats of SOTOPIA-Hard. The paper's partner is its cloned model: see docs/dialogue_methods.md.
benchmark:
  seats: both
