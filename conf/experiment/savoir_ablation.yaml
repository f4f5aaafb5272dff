# @package _global_
# SAVOIR's ablation: what expected utility and Shapley values each add to Sotopia-RL.
benchmark:
  seats: ${by_scale:both,listed}  # as in the paper, the model plays both seats

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      variant: savoir/sotopia_rl,savoir/utility_only,savoir/shapley_only,savoir/full
