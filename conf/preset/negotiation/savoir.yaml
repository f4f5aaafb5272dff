# @package _global_
# experiment=negotiation: SAVOIR and our additions, with model=nano on Deal or No Deal.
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
  utterances: null  # every utterance gets credit
  reward_model_from: policy  # since the base model's weights are random
  reward_model: {head: likelihood, learning_rate: 3.0e-4, epochs: 1, batch_size: 32, checkpoint_every: 200}
  group_size: 8
  grpo:
    learning_rate: 2.0e-4
    schedule: linear
    steps: 36
    states_per_step: 32
    kl: 0.5  # with the papers' 0.04, so small a model soon leaves the utterances that its reward model knows
  validation: {every: 18, size: 389, keep_best: false}

# The credit rule reads these into method.credit. They stand apart so that another credit= takes only those that it has.
credit:
  rollouts: 1
  per_player: 4
  dropped: resampled
  common_seeds: true
  alternatives: 5
