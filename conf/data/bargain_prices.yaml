# @package _global_
# bargain's 560 training games whose pairs of price limits are in neither split of benchmark=bargain_prices.
defaults:
  - bargain
  - _self_

data:
  name: bargain_prices
  source:
    held_out: prices
  validation:
    held_out: prices

credit: {rollout_agent: model, rollout_partner: model}
