# The default. The other keys are in config.yaml.
zero_stage: 0  # no DeepSpeed
