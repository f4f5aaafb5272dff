# @package _global_
# A generated haggling game that rules play and score: 168 games from both seats. Needs no download.
defaults:
  - _dialogue
  - /partner: rules
  - /judge: rules
  - _self_

benchmark:
  name: bargain
  max_turns: 8  # [ours] the length of the game, counting both players' turns
  max_tokens: 512  # [ours] for another model in a seat: a chat model's turn has about 90 words, and its move comes last
  source:
    _target_: socialexp.dialogue.games.bargain.tasks.Bargain
    split: test  # or tuning, for choosing settings
    turns: ${benchmark.max_turns}
