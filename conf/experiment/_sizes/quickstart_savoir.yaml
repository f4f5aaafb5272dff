# @package _global_
# By data and by benchmark, so that a quick start with another of either leaves out the keys that it lacks.
defaults:
  - optional /sizes/short_game/data: ${data}
  - optional /sizes/short_game/benchmark: ${benchmark}
