# @package _global_
# SAVOIR's ablation: what expected utility and Shapley values each add to Sotopia-RL.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      variant: savoir/sotopia_rl,savoir/utility_only,savoir/shapley_only,savoir/full
