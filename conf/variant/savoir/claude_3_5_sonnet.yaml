# @package _global_
# [reported] Claude 3.5 Sonnet, untrained, as a row of the main table.
defaults:
  - override /method: none
  - override /model: api

model:
  name: claude-3-5-sonnet-20241022
  base_url: https://api.anthropic.com/v1/
  api_key_env: ANTHROPIC_API_KEY
