# @package _global_
# SAVOIR. sotopia_rl shares everything but the credit, and [stated] here means by Sotopia-RL.
defaults:
  - cloning
  - _grpo
  - /credit: shapley
  - _self_
  - override /preset_method: savoir

method:
  _target_: socialexp.methods.credit.recipe.CreditPipeline
  name: savoir
  policy: ${policy.dialogue}
  episodes: 1000  # [ours] that the clone plays against train_partner; null: one per task and seat
  utterances: 7500  # [reported] SAVOIR's training examples, which we read as utterances; null: all
  rounds: 1  # [ours] how often play, credit, reward model and RL are done, each time by the current policy
  reward_model_from: base  # [reported] or policy [ours]: start it from the weights of the policy that played
  rescale: dataset  # [ours] min-max to 0..10 over the dataset, or over each episode

  reward_model:
    learning_rate: 4.0e-5  # [stated]
    epochs: 3  # [ours]
    steps: null  # replaces epochs
    batch_size: 8  # [ours]
    max_length: 4096  # [stated]
    held_out: 0.1  # [ours] the share of scenarios on which its error is measured
    ridge: null  # [ours] a number: fit the head alone, in closed form with this penalty, and take no steps
    head: linear  # [reported] or likelihood [ours]: a score is beta x the change in the reply's log-probability
    beta: 0.1  # [ours]
    optimizer: adamw  # [ours] or muon
    schedule: linear  # [ours]
    warmup: 0.03  # [ours]
    weight_decay: 0.0  # [ours]
    max_grad_norm: 1.0  # [ours]
    device: null  # where it scores during RL; null is the policy's device
    micro_batch_tokens: 4096  # lower it to save memory
    checkpoint_every: 20
    keep_checkpoints: 2

  rewards:  # summed by weight, and each logged as reward/<name>. Add your own; null removes one
    reward_model:
      _target_: socialexp.methods.credit.reward.LearnedReward
      weight: 1.0
  group_size: 16  # [stated] replies to each state
  malformed_penalty: 1.0  # [ours] how far a malformed or cut-off reply falls below the worst of its group

  grpo:
    learning_rate: 5.0e-6  # [stated]
    kl: 0.04  # [stated]
    steps: 1000  # [ours] about one pass over the utterances
