# @package _global_
# SAVOIR's ablation on Deal or No Deal with model=nano, and training against a pool. See docs/evidence.md.
# Every row plays its own clone, a clone that no training or tuning meets, and itself.
# The numbers are in preset/negotiation/savoir.yaml, episode_grpo.yaml and cloning.yaml.
# The data is CC BY-NC 4.0, so it is not for commercial use.
defaults:
  - override /model: nano
  - override /data: dealornodeal
  - override /benchmark: dealornodeal
  - override /partner: held_out
  - override /measures: [repetition, drift]
  - override /preset: ${first_preset:negotiation,nano}

evaluate_before: true  # It is the row of the clone, and so costs nothing more.

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: 11,12,13,14,15  # Settings were chosen with other seeds, on the validation games.
      variant: negotiation/clone,negotiation/savoir,negotiation/paper,negotiation/utility_only,negotiation/shapley_only,negotiation/uniform,negotiation/episode_grpo,negotiation/pool,negotiation/savoir_pool,negotiation/shuffled
