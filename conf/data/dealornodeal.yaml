# @package _global_
# Deal or No Deal's training games, with human dialogues to clone (Lewis et al., arXiv 1706.05125).
# The data is CC BY-NC 4.0, so it is not for commercial use.
defaults:
  - _dialogue
  - /train_partner: clone
  - /train_judge: rules
  - /teacher: rules
  - _self_

data:
  name: dealornodeal
  max_turns: 20  # [ours] turns of talk; the two players' final selections are not counted
  max_tokens: 512  # [ours] for another model in a seat: a chat model's turn has about 90 words, and its move comes last
  source:
    _target_: socialexp.dialogue.games.dealornodeal.DealOrNoDeal
    split: train
    clone: all  # [ours] which human dialogues to clone: all, or agreed for only those that ended in a deal
    permute_items: false  # [ours] clone each dialogue under all six ways of renaming the items
  validation:
    _target_: socialexp.dialogue.games.dealornodeal.DealOrNoDeal
    split: validation

credit:
  weights: {relationship: 0, knowledge: 0}  # [ours] the game's rules score the goal alone
