# @package _global_
defaults:
  - /model: qwen4b
  - /data: bigtom
  - /benchmark: tombench
