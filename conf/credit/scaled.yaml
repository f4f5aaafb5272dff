# @package method.credit
# [stated] G A / sum(A).
defaults:
  - direct
  - _self_

attribution: scaled
