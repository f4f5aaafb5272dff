# @package _global_
defaults:
  - /family: questions_${scale}
  - /policy: four_stage
  - _grpo
  - optional /preset_method: social_r1  # whose preset it takes, as does any method that builds on this file
  - _self_

method:
  _target_: socialexp.methods.social_r1.recipe.SocialR1
  name: social_r1
  data: ${data}
  policy: ${policy.questions}
  group_size: 5  # [stated] replies to each question
  temperature: 1.0  # [ours]

  # R = factors x (outcome terms + tau x process terms) [reported].
  rewards:
    format:
      _target_: socialexp.methods.social_r1.rewards.FormatReward
      enabled: true
      allow_prose: true  # [ours] text between </think> and <answer>, where Qwen3 is used to summing up
    outcome:
      _target_: socialexp.methods.social_r1.rewards.OutcomeReward
      enabled: true
      weight: 1.0  # [ours]
    structure:
      _target_: socialexp.methods.social_r1.rewards.StructureReward
      enabled: true
      weight: 1.0  # [ours]
      judge: ${train_judge}  # [reported] GPT-4o
    content:
      _target_: socialexp.methods.social_r1.content.ContentReward
      enabled: true
      weight: 1.0  # [ours]
      questions: 700  # [ours] whose traces are ranked, by train_judge, against references
      samples: 4  # [ours] traces for each
      margin: 0.25  # [ours] the lead, from 0 to 1, that makes a pair
      pairs_per_stage: 2  # [ours] at most, for each question
      foreign_references: true  # [ours] a reference also beats another story's
      from_warm_start: false  # [ours] true starts the content model from the clone, as model=nano needs
      reward_model:  # [ours] all
        learning_rate: 4.0e-5
        optimizer: adamw  # [ours] or muon
        schedule: linear
        warmup: 0.03
        weight_decay: 0.0
        max_grad_norm: 1.0
        epochs: 1
        steps: null  # replaces epochs
        batch_size: 16
        max_length: 4096
        held_out: 0.1  # the share of stories on which its accuracy is measured
        device: null  # where it scores during RL; null is the policy's device
        micro_batch_tokens: 4096  # lower it to save memory
        checkpoint_every: 20
        keep_checkpoints: 2
    length:
      _target_: socialexp.methods.social_r1.rewards.LengthReward
      enabled: true
      low: 100  # [ours] tokens
      high: 1000  # [ours]
      softness: 0.5  # [ours] the width of the fall outside the window, in log length
      ngram: 4  # [ours] words

  curriculum:  # [stated] that there is one; [ours] tau goes in a straight line
    start: 0.0
    end: 1.0
    ramp: 1.0  # the share of the steps that it takes

  reference_tokens: 160  # [ours] for each stage that the teacher writes
  warm_start:  # [ours] cloning, for a model too small to find the format by itself
    questions: 0  # 0: none
    answer_with: letter  # or text: the option's own words
    guess: false  # true (false_belief only): the traces reach a random answer, and teach the form alone
    careless: 0.0  # (false_belief only) the share of the traces that answer where the thing really is
  cloning:  # [ours] all
    learning_rate: 1.0e-4
    optimizer: adamw  # [ours] or muon
    schedule: linear
    warmup: 0.03
    weight_decay: 0.0
    max_grad_norm: 1.0
    epochs: 1
    steps: null  # replaces epochs
    batch_size: 8
    max_length: 4096
    micro_batch_tokens: 4096
    checkpoint_every: 20
    keep_checkpoints: 2

  rl: true  # false stops before it
  grpo:
    steps: 600  # [stated]
    learning_rate: 1.0e-5  # [ours] for LoRA; [stated] 5e-7, which suits model.lora=null
    kl: 0.04  # [stated]
