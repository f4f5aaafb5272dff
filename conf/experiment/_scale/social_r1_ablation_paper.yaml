# @package _global_
hydra:
  sweeper:
    params:
      benchmark: social_r1_suite  # [reported] the mean over eight benchmarks
