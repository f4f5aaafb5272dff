# @package _global_
# [ours] all. A model that starts from random weights needs many more steps than the papers', at far higher rates.
policy:
  dialogue: {temperature: 0.5, max_tokens: 80}

method:
  demonstrations: null
  private_weight: 3.0
  cloning:
    {optimizer: muon, learning_rate: 6.0e-3, weight_decay: 0.1, steps: 1300, batch_size: 32, warmup: 0.04, checkpoint_every: 200}
