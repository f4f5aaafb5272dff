# @package _global_
# SAVOIR's pipeline with the episode's points as every utterance's credit.
defaults:
  - override /method: savoir
  - override /credit: uniform
