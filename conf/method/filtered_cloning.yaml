# @package _global_
# A baseline: play, keep the good episodes, clone them, and repeat.
defaults:
  - cloning
  - _validation
  - /credit: _episode
  - _self_
  - override /preset_method: filtered_cloning

method:
  _target_: socialexp.methods.filtered_cloning.FilteredCloning
  name: filtered_cloning
  policy: ${policy.dialogue}
  rounds: 3  # [ours]
  episodes: 1000  # [ours] in each round
  keep: above_mean  # [stated] by Liao et al.; or best, of each scenario and seat, as in SOTOPIA-pi
  sft:
    learning_rate: 5.0e-5  # [ours]
    epochs: 1  # [ours]
    steps: null  # replaces epochs
    batch_size: 8  # [ours] sides of a dialogue
    max_length: 4096  # [ours]
    optimizer: adamw  # [ours] or muon
    schedule: linear  # [ours]
    warmup: 0.03  # [ours]
    weight_decay: 0.0  # [ours]
    max_grad_norm: 1.0  # [ours]
    micro_batch_tokens: 4096  # lower it to save memory
    checkpoint_every: 20
    keep_checkpoints: 2
