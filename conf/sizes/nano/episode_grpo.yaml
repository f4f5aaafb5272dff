# @package _global_
# [ours] all.
defaults:
  - /sizes/nano/cloning
  - _self_

method:
  grpo: {steps: 80, states_per_step: 16, learning_rate: 3.0e-4}
