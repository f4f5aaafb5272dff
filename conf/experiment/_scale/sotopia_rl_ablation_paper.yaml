# @package _global_
# Both seats of SOTOPIA-Hard. The paper's partner is its clone: see docs/methods/sotopia_rl.md.
benchmark:
  seats: both
