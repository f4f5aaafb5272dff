# @package _global_
# [ours] all.
policy:
  dialogue: {plan_tokens: 32, max_tokens: 32}

method:
  demonstrations: 1500
  planned_turns: 10000
  cloning:
    {optimizer: muon, learning_rate: 6.0e-3, weight_decay: 0.1, steps: 600, batch_size: 32, warmup: 0.04, checkpoint_every: 200}
  episodes: 600
  grpo: {steps: 60, states_per_step: 16, learning_rate: 3.0e-4}
