# @package _global_
# SDPO (arXiv 2501.01821), a baseline: DPO on the segments in which a better and a worse ending differ.
defaults:
  - cloning
  - _validation
  - /credit: _episode
  - _self_
  - override /preset_method: sdpo

method:
  _target_: socialexp.methods.sdpo.recipe.Sdpo
  name: sdpo
  policy: ${policy.dialogue}
  rounds: 1  # [ours] more repeat play, pairs and DPO, each time by the current policy
  episodes: 1000  # [ours] in each round, without the endings
  credit:
    weights: {knowledge: 0}  # [stated] goal and relationship are judged
  weak: {goal: 7, relationship: 2}  # [stated] a side is weak if it scores at most this on either
  replays: null  # [ours] weak sides that get new endings in each round; null: all
  endings: 5  # [stated] for each of them
  dpo:
    beta: 0.1  # [stated]
    learning_rate: 1.0e-6  # [stated]
    epochs: 2  # [stated]
    steps: null  # replaces epochs
    batch_size: 32  # [ours] pairs
    max_length: 4096  # [ours]
    optimizer: adamw  # [ours] or muon
    schedule: linear  # [ours]
    warmup: 0.03  # [ours]
    weight_decay: 0.0  # [ours]
    max_grad_norm: 1.0  # [ours]
    micro_batch_tokens: 4096  # lower it to save memory
    checkpoint_every: 20
    keep_checkpoints: 2
