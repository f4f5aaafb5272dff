# @package _global_
# Episode GRPO against its own clone, itself, and a clone that also learned the people's failures. Every number is [ours].
defaults:
  - override /method: episode_grpo
  - override /train_partner: pool

train_partner:
  members:
    past: null
    other: {seed: 101, source: {clone: all}}
  per_group: true

method:
  both_seats: true
  grpo: {optimizer: muon, learning_rate: 1.0e-3, steps: 96}
