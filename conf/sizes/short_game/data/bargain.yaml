# @package _global_
defaults:
  - /sizes/short_game/_savoir
  - optional /sizes/short_game/credit: ${credit}
