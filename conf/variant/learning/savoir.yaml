# @package _global_
defaults:
  - /sizes/short_game/_savoir
  - /sizes/short_game/shapley
  - override /method: savoir

benchmark:
  limit: 168
