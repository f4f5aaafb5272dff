# @package _global_
# LHRL-VGR, in whose budget each judged state and reply counts as an episode. Every number is [ours].
defaults:
  - override /method: lhrl_vgr

method:
  grpo: {optimizer: adamw, learning_rate: 3.0e-4}  # the best of eight trials
