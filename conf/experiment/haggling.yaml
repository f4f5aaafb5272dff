# @package _global_
# SAVOIR and LHRL-VGR on the eight turns of bargain with model=nano, each beside its control, on prices that training
# never had. See docs/evidence.md. The numbers are in preset/haggling/savoir.yaml and lhrl_vgr.yaml.
defaults:
  - override /model: nano
  - override /data: bargain_prices
  - override /benchmark: bargain_prices
  - override /preset: ${first_preset:haggling,nano}

seed: 1  # Settings were chosen with other seeds.
evaluate_before: true

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      variant: haggling/savoir,haggling/savoir_shuffled,haggling/lhrl_vgr,haggling/lhrl_vgr_shuffled
