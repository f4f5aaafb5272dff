# @package _global_
# Social-R1 at scale=laptop: minutes of SmolLM2-135M on a built-in benchmark.
# This is enough for the model to learn the format and for every reward to work, but not to gain from RL.
# These are the numbers that differ from the groups' files. Every one is [ours].

policy:
  questions: {instruction: Think in four stages., max_tokens: 96}

benchmark:
  limit: 18

method:
  warm_start: {questions: 108, answer_with: text}
  reference_tokens: 16
  cloning: {learning_rate: 2.0e-3, warmup: 0.05, batch_size: 2, checkpoint_every: 10}
  rewards:
    format: {allow_prose: false}
    content:
      questions: 12
      samples: 2
      pairs_per_stage: 1
      reward_model: {learning_rate: 5.0e-4, batch_size: 4, held_out: 0.25}
    length: {low: 60, high: 80, ngram: 6}
  group_size: 4
  grpo: {learning_rate: 3.0e-4, steps: 3, states_per_step: 2}
