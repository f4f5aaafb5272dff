# @package _global_
# SAVOIR by the number of utterances that get credit. Larger rows reuse the smaller ones' rollouts.
defaults:
  - override /method: savoir

benchmark:
  seats: ${by_scale:both,listed}  # as in the paper, the model plays both seats

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      # The paper's smallest and largest numbers are [reported], and the rest are [ours].
      method.utterances: ${by_scale:'2000,3500,5000,7500','20,40,80'}
