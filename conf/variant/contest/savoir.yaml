# @package _global_
# SAVOIR with our additions. Every number is [ours].
defaults:
  - override /method: savoir

credit: {rollout_partner: train_partner, most_judged: 5856}

method:
  episodes: 288  # meant to give more sides than the budget can credit
  grpo: {optimizer: adamw, learning_rate: 1.0e-4}  # the best of eight trials
  validation: {every: 36}
