# @package _global_
# CaSiNo's 900 training settings, with human dialogues to clone (Chawla et al., arXiv 2103.15721; CC BY 4.0).
defaults:
  - _dialogue
  - /train_partner: clone
  - /train_judge: rules
  - /teacher: rules
  - _self_

data:
  name: casino
  max_turns: 24  # [ours] 99% of the human training dialogues fit in this many turns
  max_tokens: 512  # [ours] for another model in a seat: a chat model's turn has about 90 words, and its move comes last
  source:
    _target_: socialexp.dialogue.games.casino.Casino
    split: train
  validation:
    _target_: socialexp.dialogue.games.casino.Casino
    split: validation

credit:
  weights: {relationship: 0, knowledge: 0}  # [ours] the game's rules score the goal alone
