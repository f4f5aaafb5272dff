# @package _global_
defaults:
  - /sizes/short_game/_savoir
  - /sizes/short_game/credit/shapley
  - /sizes/short_game/benchmark/bargain
  - override /method: savoir

benchmark:
  limit: 168
