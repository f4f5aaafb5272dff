# @package method.credit
# [stated] G to every utterance.
defaults:
  - direct
  - _self_

attribution: uniform
