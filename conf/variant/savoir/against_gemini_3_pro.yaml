# @package _global_
# [reported] SAVOIR with Gemini-3-Pro as its partner in evaluation.
defaults:
  - override /method: savoir
  - override /partner: api

partner:
  name: gemini-3-pro-preview
  base_url: https://generativelanguage.googleapis.com/v1beta/openai/
  api_key_env: GEMINI_API_KEY
  reasoning_tokens: 4096  # [ours]
  omit: [seed]
