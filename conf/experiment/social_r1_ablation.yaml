# @package _global_
# Social-R1's ablation of its rewards. Add model=qwen8b for the larger model's rows.
defaults:
  - override /method: social_r1

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      variant: >-
        social_r1/base, social_r1/outcome_only, social_r1/without_structure, social_r1/without_content,
        social_r1/without_length, social_r1/full
      benchmark: ${by_scale:social_r1_suite,false_belief}  # [reported] the mean over eight benchmarks
