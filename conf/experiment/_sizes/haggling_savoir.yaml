# @package _global_
# [ours] all.
model:
  architecture: {width: 96, mlp_width: 192}

policy:
  dialogue: {temperature: 1.0, max_tokens: 32}

method:
  demonstrations: 3000
  cloning: {steps: 400}
  episodes: 600
  credit:
    weights: {relationship: 0}
    dropped: resampled
    common_seeds: true
  reward_model_from: policy
  reward_model: {learning_rate: 1.0e-3, epochs: 2}
  grpo: {steps: 40, states_per_step: 16, learning_rate: 3.0e-4, kl: 0.5}
  validation: {every: 10, size: 256}
