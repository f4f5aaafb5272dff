# @package _global_
# experiment=smol_reasoning: Social-R1 with SmolLM2-135M on BigToM.
# These are the numbers that differ from the groups' files. Every one is [ours].

model:
  dtype: bfloat16  # as Qwen's. On a processor without bfloat16 instructions, float32 is faster
  kv_cache_gib: 2

policy:
  questions: {instruction: Think in four stages., max_tokens: 144}  # the longest reference has 113

data:
  source: {rationales: true}

method:
  warm_start: {questions: 400, answer_with: text}
  cloning: {learning_rate: 2.0e-3, warmup: 0.05, epochs: 2, batch_size: 4}
  rewards:
    format: {allow_prose: false}
    content:
      questions: 64
      pairs_per_stage: 1
      reward_model: {learning_rate: 5.0e-4, batch_size: 8}
    length: {low: 60, high: 120, ngram: 8}
  grpo: {learning_rate: 2.0e-4, schedule: linear, steps: 40, states_per_step: 8, checkpoint_every: 5}
