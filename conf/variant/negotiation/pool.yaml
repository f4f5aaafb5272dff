# @package _global_
# Episode GRPO against its own clone and, as a team, itself. Every number is [ours].
defaults:
  - override /method: episode_grpo
  - override /train_partner: pool
  - override /advantage: centred

train_partner:
  members: {past: null}
  per_group: true

method:
  both_seats: true
  teamwork: 1.0
  group_size: 6
  grpo: {optimizer: muon, learning_rate: 1.5e-3, schedule: linear, kl: 0.01, steps: 48, states_per_step: 40}
  validation: {every: 48}
