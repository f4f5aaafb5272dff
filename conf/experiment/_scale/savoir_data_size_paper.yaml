# @package _global_
# [reported] the two ends; [ours] the sizes between them.
benchmark:
  seats: both

hydra:
  sweeper:
    params:
      method.utterances: 2000,3500,5000,7500
