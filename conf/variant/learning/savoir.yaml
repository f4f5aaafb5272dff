# @package _global_
defaults:
  - /sizes/short_game/data/bargain
  - /sizes/short_game/benchmark/bargain
  - override /method: savoir

benchmark:
  limit: 168
