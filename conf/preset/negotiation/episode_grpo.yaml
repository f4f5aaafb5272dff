# @package _global_
# experiment=negotiation: episode GRPO with model=nano on Deal or No Deal.
# The rows share one cloned model while this folder's files agree on the data and the cloning.
# A model that starts from random weights needs many more steps than the papers', at far higher learning rates.
# These are the numbers that differ from the groups' files. Every one is [ours].

policy:
  dialogue:
    temperature: 0.5
    max_tokens: 24  # the cloned model's turns have about seven words, unless it has begun to babble

data:
  source: {clone: agreed, permute_items: true}
  validation_partner: {seed: 102}  # a clone that neither training nor the test meets

benchmark:
  repeats: 4

method:
  private_weight: 3.0
  cloning:
    optimizer: muon
    learning_rate: 6.0e-3
    warmup: 0.04
    weight_decay: 0.1
    steps: 2200  # with fewer, the cloned model often names a share that it did not agree to
    batch_size: 32
    checkpoint_every: 200
  grpo: {learning_rate: 3.0e-4, steps: 48, states_per_step: 16}
  validation: {every: 24, size: 389, keep_best: false}
