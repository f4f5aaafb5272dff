# @package _global_
# [reported] GPT-4o, untrained, as a row of the main table.
defaults:
  - override /method: none
  - override /model: api

model:
  name: gpt-4o
