# @package _global_
# A game of your own, scored by its rules. Your YAML file names its class: see examples/own_game.
defaults:
  - _dialogue
  - /train_partner: clone
  - /train_judge: rules
  - /teacher: rules
  - _self_

data:
  name: game
  source: ???  # a Game, with its _target_ and its fields

credit:
  weights: {relationship: 0, knowledge: 0}  # [ours] the game's rules score the goal alone
