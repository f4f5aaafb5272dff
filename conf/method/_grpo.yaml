# @package _global_
# What every method's RL shares. Each method's file, or _dialogue_rl, gives learning_rate, kl and steps.
defaults:
  - _validation
  - _self_
  - /advantage: null
  - /loss: null

method:
  shuffle_rewards: false  # true is a control, which can only drift
  grpo:
    advantage:  # advantage= chooses another
      _target_: socialexp.training.rl.advantages.Standardised
    loss:  # loss= chooses another
      _target_: socialexp.training.rl.loss.Clipped
    states_per_step: 8  # [ours] dialogue states, tasks or questions
    clip: 0.2  # [ours]
    updates_per_step: 1  # [ours]
    importance_cap: 3.0  # [ours]
    staleness: 0  # [ours] 1 draws and judges the next step's samples meanwhile, from weights one step old
    refills: 0  # [ours] how often a state whose rewards are all equal may be replaced within a step
    optimizer: adamw  # [ours] or muon
    schedule: constant  # [ours]
    warmup: 0.0  # [ours]
    weight_decay: 0.0  # [ours]
    max_grad_norm: 1.0  # [ours]
    micro_batch_tokens: 4096  # lower it to save memory
    checkpoint_every: 20
    keep_checkpoints: 2
