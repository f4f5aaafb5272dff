# @package _global_
# TextArena ends the game, after 11 turns. Each may be tried twice, so these limits never do.
defaults:
  - override /data: game
  - override /benchmark: game
  - override /teacher: api  # the game has no scripted player

data:
  name: trading
  max_turns: 22
  stale: never
  source: {_target_: trading.Trading, first_seed: 1000, games: 500}

benchmark:
  name: trading
  max_turns: 22
  stale: never
  source: {_target_: trading.Trading, first_seed: 0, games: 50}
