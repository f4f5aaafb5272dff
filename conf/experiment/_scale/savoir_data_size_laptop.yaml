# @package _global_
# [ours]
hydra:
  sweeper:
    params:
      method.utterances: 40,80,160
