# @package _global_
# CaSiNo (Chawla et al., arXiv 2103.15721; CC BY 4.0): both seats of its 100 test settings, scored by its own rules.
defaults:
  - _dialogue
  - /partner: clone
  - /judge: rules
  - _self_

benchmark:
  name: casino
  max_turns: 24  # [ours] 99% of the people's training dialogues fit
  max_tokens: 80  # [ours] as do 99% of their turns
  source:
    _target_: socialexp.dialogue.games.casino.Casino
    split: test  # or validation, for choosing settings
