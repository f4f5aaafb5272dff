# @package _global_
# LHRL-VGR with model=nano.
# A model that starts from random weights needs many more steps than the papers', at far higher learning rates.
# These are the numbers that differ from the groups' files. Every one is [ours].

policy:
  dialogue: {plan_tokens: 32, max_tokens: 32}

benchmark:
  limit: ${by_scale:null,16}  # scale=laptop scores a sample

method:
  demonstrations: 1500
  planned_turns: 10000
  cloning:
    optimizer: muon
    learning_rate: 6.0e-3
    warmup: 0.04
    weight_decay: 0.1
    steps: 600
    batch_size: 32
    checkpoint_every: 200
  episodes: 600
  grpo: {learning_rate: 3.0e-4, steps: 60, states_per_step: 16}
