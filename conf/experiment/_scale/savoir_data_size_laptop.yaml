# @package _global_
# [ours]
hydra:
  sweeper:
    params:
      method.utterances: 20,40,80
