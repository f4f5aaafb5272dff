# @package _global_
# LHRL-VGR with model=nano on Deal or No Deal. Its plain clone is that of this folder's cloning.yaml, which
# it shares with the other methods, and to which it then teaches plans.
# These are the numbers that differ from the groups' files. Every one is [ours], and none was tuned.

policy:
  dialogue: {temperature: 0.5, max_tokens: 24, plan_tokens: 80}  # the tokenizer was not fitted to plans

data:
  source: {clone: agreed, permute_items: true}
  validation_partner: {seed: 102}  # a clone that neither training nor the test meets

benchmark:
  repeats: 4

method:
  plain_clone:
    policy: {temperature: 0.5, max_tokens: 24}
    private_weight: 3.0
    cloning:
      optimizer: muon
      learning_rate: 6.0e-3
      schedule: linear
      warmup: 0.04
      weight_decay: 0.1
      steps: 2200
      batch_size: 32
      checkpoint_every: 200
  demonstrations: null
  planned_turns: 8000
  cloning: {optimizer: muon, learning_rate: 2.0e-3, warmup: 0.04, batch_size: 32, checkpoint_every: 200}
  episodes: 192
  states: {scored: 384}
  grpo: {learning_rate: 3.0e-4, steps: 29, states_per_step: 12}  # 192 + 384 + 29 x 12 x 16 replies = 6,144 judged
  validation: {every: 10, size: 389, keep_best: false}
