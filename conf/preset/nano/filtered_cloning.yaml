# @package _global_
# Filtered cloning with model=nano.
# A model that starts from random weights needs many more steps than the papers', at far higher learning rates.
# These are the numbers that differ from the groups' files. Every one is [ours].

policy:
  dialogue: {temperature: 0.5, max_tokens: 80}

benchmark:
  limit: ${by_scale:null,32}  # scale=laptop scores a sample

method:
  private_weight: 3.0
  cloning:
    optimizer: muon
    learning_rate: 6.0e-3
    warmup: 0.04
    weight_decay: 0.1
    steps: 1300
    batch_size: 32
    checkpoint_every: 200
  rounds: 4
  episodes: 2560
  sft: {learning_rate: 3.0e-4, batch_size: 32, checkpoint_every: 200}
