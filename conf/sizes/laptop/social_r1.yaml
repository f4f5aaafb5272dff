# @package _global_
# [ours] all. Enough for SmolLM2-135M to learn the form and for every reward to work, not to gain from RL.
policy:
  questions:
    instruction: Think in four stages.
    max_tokens: 80

benchmark:
  limit: 18

method:
  samples: 4
  reference_tokens: 24
  rewards:
    format: {allow_prose: false}
    content:
      questions: 12
      samples: 3
      pairs_per_stage: 1
      reward_model: {learning_rate: 5.0e-4, batch_size: 4, held_out: 0.25}
    length: {low: 45, high: 70}
  warm_start: {questions: 144, answer_with: text}
  cloning: {learning_rate: 3.0e-3, warmup: 0.05, batch_size: 3}
  grpo: {steps: 3, states_per_step: 3, learning_rate: 1.0e-4}
