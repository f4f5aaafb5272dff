# @package _global_
# Plans and replies trained together, with a variance gate choosing the replies' reward.
defaults:
  - /family: dialogue_${scale}
  - /policy: tsr
  - /router: variance
  - _grpo
  - optional /preset_method: lhrl_vgr  # whose preset it takes, as does any method that builds on this file
  - _self_

method:
  _target_: socialexp.methods.lhrl_vgr.recipe.LhrlVgr
  name: lhrl_vgr
  data: ${data}
  policy: ${policy.dialogue}

  plain_clone: null  # [ours] first clone without plans, and play such clones, as in preset/negotiation/lhrl_vgr.yaml
  demonstrations: 400  # [ours] episodes to clone from; null: all that the data has, or one by the teacher per task
  planned_turns: 2000  # [ours] of their turns, how many get a plan from the teacher and are cloned
  teacher_tokens: 200  # [ours] of the teacher's thinking, and again of its strategy
  cloning:  # [ours] all
    learning_rate: 1.0e-4
    epochs: 1
    steps: null  # replaces epochs
    batch_size: 8  # examples; a turn gives two, its plan and its reply
    max_length: 4096
    optimizer: adamw  # [ours] or muon
    schedule: linear
    warmup: 0.03
    weight_decay: 0.0
    max_grad_norm: 1.0
    micro_batch_tokens: 4096  # lower it to save memory
    checkpoint_every: 20
    keep_checkpoints: 2

  episodes: 500  # [ours] that the clone plays against train_partner; null: one per task and seat
  states:  # [ours] all
    scored: 4000  # of the clone's turns, how many are drawn and judged; null: all
    met_from: 8.0  # the goal score from which a goal counts as met
    keep_met: 0.2  # the share kept of the states whose goal is met

  plans: 4  # [ours] M, for each state
  replies: 4  # [ours] K, for each plan
  alpha: 0.5  # [ours] the weight of a plan's completeness; the goal reward of its replies has the rest
  rewards:  # [reported] all four
    goal:
      _target_: socialexp.methods.lhrl_vgr.rewards.GoalProgress
      judge: ${train_judge}
    follow:
      _target_: socialexp.methods.lhrl_vgr.rewards.StrategyFollowing
      judge: ${train_judge}
    fresh:
      _target_: socialexp.methods.lhrl_vgr.rewards.Freshness
      ngram: 3  # [ours] words
    content:
      _target_: socialexp.methods.lhrl_vgr.rewards.StrategyCompleteness
      judge: ${train_judge}
  schedule:
    order: joint  # [reported] or plan_then_reply, reply_then_plan
    first_share: 0.5  # [ours] of the steps, for the level that goes first

  grpo:  # [ours] all
    learning_rate: 5.0e-6
    kl: 0.04
    steps: 400
