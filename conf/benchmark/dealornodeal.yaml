# @package _global_
# Deal or No Deal (Lewis et al., arXiv 1706.05125): its 390 test games, counting each seat, scored by its own rules.
# The data is CC BY-NC 4.0, so it is not for commercial use.
defaults:
  - _dialogue
  - /partner: clone
  - /judge: rules
  - _self_

benchmark:
  name: dealornodeal
  max_turns: 20  # [ours] turns of talk; the two players' final selections are not counted
  max_tokens: 512  # [ours] for another model in a seat: a chat model's turn has about 90 words, and its move comes last
  source:
    _target_: socialexp.dialogue.games.dealornodeal.DealOrNoDeal
    split: test  # or validation, for choosing settings
