# @package _global_
defaults:
  - /model: qwen7b
  - /data: sotopia_pi
  - /benchmark: sotopia_hard
