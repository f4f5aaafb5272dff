# @package _global_
# SmolLM2-135M with LoRA on BigToM: Social-R1 beside its warm start, outcome-only RL and a control. Rules are its teacher and judge.
# See docs/evidence.md. The numbers are in preset/smol_reasoning/social_r1.yaml.
defaults:
  - override /method: social_r1
  - override /model: smol
  - override /data: bigtom
  - override /benchmark: bigtom
  - override /teacher: rules
  - override /train_judge: rules
  - override /preset: ${first_preset:smol_reasoning}

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      variant: reasoning/clone,reasoning/social_r1,reasoning/outcome_only,reasoning/shuffled
      benchmark: bigtom,tombench_false_belief
