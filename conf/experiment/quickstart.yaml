# @package _global_
# Every stage of SAVOIR with model=nano on bargain_prices, scored before and after RL. No key, GPU or download.
# Rules stand in for the hosted teacher, partner and judge. The numbers are in preset/haggling/savoir.yaml.
defaults:
  - override /method: savoir
  - override /model: nano
  - override /data: bargain_prices
  - override /benchmark: bargain_prices
  - override /preset: ${first_preset:haggling,nano}

evaluate_before: true
