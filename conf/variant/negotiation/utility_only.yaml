# @package _global_
# SAVOIR with the change in expected utility as an utterance's credit.
defaults:
  - override /method: savoir
  - override /credit: utility_only
