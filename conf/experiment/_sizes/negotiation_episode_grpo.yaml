# @package _global_
# [ours] all.
method:
  grpo: {steps: 48, states_per_step: 16, learning_rate: 3.0e-4}
  validation: {every: 24, size: 389, keep_best: false}
