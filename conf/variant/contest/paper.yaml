# @package _global_
# SAVOIR as reported. Its budget and learning rates are [ours].
defaults:
  - override /method: savoir

credit:
  rollouts: 2
  per_player: 12
  dropped: deleted
  common_seeds: false
  alternatives: 0
  rollout_partner: train_partner
  most_judged: 5760

method:
  episodes: 384  # meant to give more sides than the budget can credit
  reward_model_from: base
  reward_model: {head: linear, learning_rate: 1.0e-3, epochs: 2}
  group_size: 16
  grpo: {optimizer: muon, learning_rate: 3.0e-4, states_per_step: 16, kl: 0.04}  # the best of eight trials
  validation: {every: 36}
