# @package _global_
# The savoir row against its own clone, itself, and a clone that also learned the people's failures.
# In SAVOIR's one round the first two are the same model. An episode's rollouts are played by the member that played it.
defaults:
  - override /method: savoir
  - override /train_partner: pool

train_partner:
  members:
    past: null
    other: {seed: 101, source: {clone: all}}

credit: {rollout_partner: train_partner}

method:
  episodes: 1200  # [ours] about the savoir row's 2,000 sides, since an episode with `other` gives only one
