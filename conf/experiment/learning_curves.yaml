# @package _global_
# Each method's RL against the cloned model that it starts from, with SmolLM2-135M on the built-in benchmarks' test tasks.
# These are miniatures, in which rules stand in for models as at scale=laptop. docs/evidence.md runs the whole methods.
# The numbers are in preset/laptop/, and each row in variant/learning/ changes some of them.
defaults:
  - override /scale: laptop

evaluate_before: true

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      variant: learning/savoir, learning/shuffled, learning/lhrl_vgr, learning/social_r1
      seed: 0,1
