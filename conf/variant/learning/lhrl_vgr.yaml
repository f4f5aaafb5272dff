# @package _global_
# [ours] all.
defaults:
  - override /method: lhrl_vgr

benchmark:
  limit: 64

method:
  planned_turns: 160
  episodes: 32
  plans: 6
  grpo: {steps: 20, states_per_step: 4}
