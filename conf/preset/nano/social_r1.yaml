# @package _global_
# Social-R1 with model=nano, as in experiment=reasoning. It was tuned on false_belief_balanced.
# A model that starts from random weights needs many more steps than the papers', at far higher learning rates.
# These are the numbers that differ from the groups' files. Every one is [ours].

model:
  architecture: {width: 64, mlp_width: 128, init_std: 0.1}

policy:
  questions: {instruction: Think in four stages., max_tokens: 112}

benchmark:
  limit: ${by_scale:null,18}  # scale=laptop scores a sample

method:
  warm_start: {questions: 210, answer_with: text}  # it is small, and all of its traces are right
  cloning:
    optimizer: muon
    learning_rate: 5.0e-3
    warmup: 0.04
    weight_decay: 0.1
    steps: 340
    batch_size: 12
    checkpoint_every: 200
  rewards:
    format: {allow_prose: false}
    content:
      questions: 300
      from_warm_start: true  # since the base model's weights are random
      reward_model: {optimizer: muon, learning_rate: 2.0e-3, checkpoint_every: 200}
    length:
      low: 50
      high: 100
      ngram: 8  # a right trace repeats runs of up to six words
  group_size: 8
  grpo:
    optimizer: muon
    learning_rate: 3.0e-4
    schedule: linear
    warmup: 0.1
    steps: 100
    states_per_step: 12
    kl: 0.0
    checkpoint_every: 200
  validation: {every: 50, size: 180, keep_best: false}
