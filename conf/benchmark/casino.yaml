# @package _global_
# CaSiNo (Chawla et al., arXiv 2103.15721; CC BY 4.0): both seats of its 100 test settings, scored by its own rules.
defaults:
  - _dialogue
  - /partner: clone
  - /judge: rules
  - _self_

benchmark:
  name: casino
  max_turns: 24  # [ours] 99% of the human training dialogues fit in this many turns
  max_tokens: 512  # [ours] for another model in a seat: a chat model's turn has about 90 words, and its move comes last
  source:
    _target_: socialexp.dialogue.games.casino.Casino
    split: test  # or validation, for choosing settings
