# @package _global_
# Named by method, data and benchmark, so that a quick start with others of those leaves these keys out.
defaults:
  - /sizes/short_game/_savoir
  - optional /sizes/short_game: ${credit}
