# @package _global_
defaults:
  - override /data: game
  - override /benchmark: game

data:
  name: coins
  max_turns: 6
  source: {_target_: coins.Coins, piles: [4, 5, 7, 9]}
  validation: {_target_: coins.Coins, piles: [6]}

benchmark:
  name: coins
  max_turns: 6
  source: {_target_: coins.Coins, piles: [8]}
