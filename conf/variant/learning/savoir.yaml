# @package _global_
defaults:
  - /sizes/short_game/_savoir
  - /sizes/short_game/credit/shapley
  - /sizes/short_game/benchmark/bargain
  - override /method: savoir

benchmark:
  limit: 168

# [ours] The distance of experiment=quickstart, in steps a quarter as long, so that more of their noise cancels.
method:
  grpo: {steps: 64, learning_rate: 7.5e-5}
