zero_stage: 2  # shards gradients and optimizer state
