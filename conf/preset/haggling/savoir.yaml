# @package _global_
# experiment=quickstart and experiment=haggling: SAVOIR with model=nano on bargain_prices.
# A model that starts from random weights needs many more steps than the papers', at far higher learning rates.
# These are the numbers that differ from the groups' files. Every one is [ours].

model:
  architecture: {width: 96, mlp_width: 192}

policy:
  dialogue: {max_tokens: 32}

method:
  demonstrations: 3000
  private_weight: 3.0
  cloning:
    optimizer: muon
    learning_rate: 6.0e-3
    warmup: 0.04
    weight_decay: 0.1
    steps: 400
    batch_size: 32
    checkpoint_every: 200
  episodes: 600
  utterances: null  # every utterance gets credit
  reward_model_from: policy  # since the base model's weights are random
  reward_model: {learning_rate: 1.0e-3, epochs: 2, batch_size: 32, checkpoint_every: 200}
  group_size: 8
  grpo:
    learning_rate: 3.0e-4
    steps: 40
    states_per_step: 16
    kl: 0.5  # with the papers' 0.04, so small a model soon leaves the utterances that its reward model knows
  validation: {every: 10}

# The credit rule reads these into method.credit. They stand apart so that another credit= takes only those that it has.
credit:
  weights: {relationship: 0}  # otherwise RL spends the turn that should close the deal on the partner's regard
  per_player: 12  # the paper's, also under cost=thrifty
  dropped: resampled
  common_seeds: true
