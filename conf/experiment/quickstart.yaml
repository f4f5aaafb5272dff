# @package _global_
# All of SAVOIR on bargain with SmolLM2-135M, scored before and after RL. No key, GPU or data download.
defaults:
  - override /method: savoir
  - override /scale: laptop

evaluate_before: true
