# @package _global_
# Sotopia-RL's ablation: four ways to divide the goal score among utterances, then credit on three dimensions.
benchmark:
  seats: ${by_scale:both,listed}  # as in the paper, the model plays both seats

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      variant: >-
        sotopia_rl/cloning,sotopia_rl/uniform,sotopia_rl/singular,sotopia_rl/scaled,sotopia_rl/direct,sotopia_rl/full
