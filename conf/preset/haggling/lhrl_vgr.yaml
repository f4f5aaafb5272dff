# @package _global_
# experiment=haggling: LHRL-VGR with model=nano on bargain_prices.
# A model that starts from random weights needs many more steps than the papers', at far higher learning rates.
# These are the numbers that differ from the groups' files. Every one is [ours].

model:
  architecture: {width: 96, mlp_width: 192}

policy:
  dialogue: {plan_tokens: 32, max_tokens: 32}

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
  router: {threshold: 0.1}
  grpo: {learning_rate: 3.0e-4, steps: 40, states_per_step: 16}
  validation: {every: 20}
