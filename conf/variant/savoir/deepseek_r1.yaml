# @package _global_
# [reported] DeepSeek-R1, untrained, as a row of the main table.
defaults:
  - override /method: none
  - override /model: api

model:
  name: deepseek-reasoner
  base_url: https://api.deepseek.com
  api_key_env: DEEPSEEK_API_KEY
  reasoning_tokens: 4096  # [ours]
