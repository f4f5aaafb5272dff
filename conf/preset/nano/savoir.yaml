# @package _global_
# SAVOIR and Sotopia-RL with model=nano.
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
  episodes: 1600
  utterances: null  # every utterance gets credit
  reward_model_from: policy  # since the base model's weights are random
  reward_model: {learning_rate: 1.0e-3, epochs: 2, batch_size: 32, checkpoint_every: 200}
  group_size: 8
  grpo:
    learning_rate: 3.0e-4
    steps: 40
    states_per_step: 32
    kl: 0.5  # with the papers' 0.04, so small a model soon leaves the utterances that its reward model knows
