# @package _global_
# SmolLM2-135M cloned on CaSiNo, trained by episode GRPO beside its control, and scored before and after, against the game's script.
# See docs/evidence.md. The numbers are in preset/camping/episode_grpo.yaml.
defaults:
  - override /method: episode_grpo
  - override /model: smol
  - override /data: casino
  - override /benchmark: casino
  - override /train_partner: rules
  - override /partner: rules
  - override /preset: ${first_preset:camping,laptop}

evaluate_before: true

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      method.shuffle_rewards: false,true
