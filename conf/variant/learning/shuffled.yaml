# @package _global_
# The control: SAVOIR's run, with each group's rewards dealt out at random.
defaults:
  - /sizes/short_game/_savoir
  - /sizes/short_game/credit/shapley
  - /sizes/short_game/benchmark/bargain
  - override /method: savoir

method:
  shuffle_rewards: true

benchmark:
  limit: 168
