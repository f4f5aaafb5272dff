zero_stage: 3  # shards the parameters too
