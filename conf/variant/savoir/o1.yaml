# @package _global_
# [reported] o1, untrained, as a row of the main table.
defaults:
  - override /method: none
  - override /model: api

model:
  name: o1
  max_tokens_field: max_completion_tokens
  reasoning_tokens: 4096  # [ours]
  omit: [temperature]
