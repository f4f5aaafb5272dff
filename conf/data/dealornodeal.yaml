# @package _global_
# Deal or No Deal's training games, with the people's dialogues to clone (Lewis et al., arXiv 1706.05125).
# The data is CC BY-NC 4.0, so it is not for commercial use.
defaults:
  - _dialogue
  - /train_partner: clone
  - /train_judge: rules
  - /teacher: rules
  - _self_

data:
  name: dealornodeal
  max_turns: 20  # [ours] of talk; the two selections come on top
  max_tokens: 64  # [ours]
  source:
    _target_: socialexp.dialogue.games.dealornodeal.DealOrNoDeal
    split: train
    clone: all  # [ours] of the people's dialogues, or only those that agreed
    permute_items: false  # [ours] clone each dialogue under all six ways of renaming the items
  validation:
    _target_: socialexp.dialogue.games.dealornodeal.DealOrNoDeal
    split: validation
