# @package _global_
# Behaviour cloning alone. savoir and sotopia_rl start from this same stage.
defaults:
  - /family: dialogue_${scale}
  - /policy: direct
  - optional /preset_method: cloning  # whose preset it takes, as does any method that builds on this file
  - _self_

method:
  _target_: socialexp.methods.cloning.BehaviourCloning
  name: cloning
  data: ${data}
  demonstrations: null  # [ours] episodes to clone; null: all that the data has, or one by the teacher per task
  private_weight: 1.0  # [ours] in the loss, of a private answer such as the selection in Deal or No Deal
  cloning:  # null skips it: the later stages start from the model or run that model.name gives
    learning_rate: 1.0e-4  # [stated] by Sotopia-RL
    steps: 500  # [stated] by Sotopia-RL; null uses epochs
    epochs: 1  # [ours]
    batch_size: 8  # [ours] sides of a dialogue; with Qwen3's chat template, single turns
    max_length: 4096  # [stated] by Sotopia-RL
    optimizer: adamw  # [ours] or muon
    schedule: linear  # [ours]
    warmup: 0.03  # [ours]
    weight_decay: 0.0  # [ours]
    max_grad_norm: 1.0  # [ours]
    micro_batch_tokens: 4096  # lower it to save memory
    checkpoint_every: 20
    keep_checkpoints: 2
