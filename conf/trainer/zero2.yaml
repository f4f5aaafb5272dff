defaults:
  - single
  - _self_

zero_stage: 2  # shards gradients and optimizer state
