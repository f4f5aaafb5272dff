# @package _global_
# [ours] all.
method:
  grpo: {steps: 64, states_per_step: 16, learning_rate: 3.0e-4}
  validation: {every: 32, size: 389, keep_best: false}
