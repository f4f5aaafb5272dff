# @package _global_
# SAVOIR's ablation on Deal or No Deal with model=nano, against the frozen cloned model. See docs/evidence.md.
# The numbers are in preset/negotiation/savoir.yaml, episode_grpo.yaml and cloning.yaml.
# The data is CC BY-NC 4.0, so it is not for commercial use.
defaults:
  - override /model: nano
  - override /data: dealornodeal
  - override /benchmark: dealornodeal
  - override /preset: ${first_preset:negotiation,nano}

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: 4,5,6  # Settings were chosen with lower seeds.
      variant: negotiation/clone,negotiation/savoir,negotiation/paper,negotiation/utility_only,negotiation/shapley_only,negotiation/uniform,negotiation/episode_grpo,negotiation/shuffled
