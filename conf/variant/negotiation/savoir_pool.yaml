# @package _global_
# The savoir row against the pool row's partners. Each episode's rollouts are played by the member that played it.
defaults:
  - override /method: savoir
  - override /train_partner: pool

train_partner:
  members:
    past: null
    other: {seed: 101, source: {clone: all}}

credit: {rollout_partner: train_partner}
