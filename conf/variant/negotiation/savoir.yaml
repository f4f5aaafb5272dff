# @package _global_
# SAVOIR, with our additions to its credit.
defaults:
  - override /method: savoir

method:
  credit:  # [ours] all
    dropped: resampled
    common_seeds: true
    alternatives: 5
    rollouts: 1
    estimator: {per_player: 4}
