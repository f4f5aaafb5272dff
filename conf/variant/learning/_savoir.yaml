# @package _global_
# [ours] all.
benchmark:
  limit: 112

method:
  episodes: 240
  credit:
    rollouts: 8  # scripted, so they cost little, and the reward model has few examples to average noise over
    weights: {relationship: 0}  # or RL buys regard with the turn that should close the deal
  grpo: {steps: 20, states_per_step: 4, learning_rate: 5.0e-4, kl: 0.0}
