# @package _global_
# SAVOIR's main table: self-play and a fixed partner. _scale/ holds the rest of each scale's grid.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      variant: savoir/sotopia_rl,savoir/full
