# @package method.credit
# [stated] G to one utterance; [ours] the highest rated, and the last of equals.
defaults:
  - direct
  - _self_

attribution: singular
