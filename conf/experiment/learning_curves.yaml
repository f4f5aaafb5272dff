# @package _global_
# Does RL beat its own clone? SmolLM2-135M on the built-in benchmarks' test tasks. See docs/learning.md.
defaults:
  - override /scale: laptop

evaluate_before: true

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      variant: learning/savoir, learning/shuffled, learning/lhrl_vgr, learning/social_r1
      seed: 0,1
