# @package _global_
# [ours] all.
method:
  episodes: 1000
  reward_model_from: policy
  reward_model: {learning_rate: 1.0e-3, epochs: 1, batch_size: 16}
  grpo: {steps: 30, states_per_step: 32, learning_rate: 2.0e-4, kl: 0.3}
  validation: {every: 15, size: 778}
