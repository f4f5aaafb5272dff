defaults:
  - single
  - _self_

zero_stage: 3  # shards the parameters too
