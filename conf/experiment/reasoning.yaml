# @package _global_
# Social-R1 beside its warm start, outcome-only RL and a control, with model=nano on questions that no simple rule answers.
# See docs/evidence.md. The numbers are in preset/nano/social_r1.yaml.
defaults:
  - override /method: social_r1
  - override /model: nano
  - override /data: false_belief_balanced
  - override /benchmark: false_belief_balanced
  - override /analyses: none

seed: 1  # Settings were chosen with other seeds.

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      variant: reasoning/clone,reasoning/social_r1,reasoning/outcome_only,reasoning/shuffled
