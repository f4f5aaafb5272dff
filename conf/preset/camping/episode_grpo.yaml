# @package _global_
# experiment=camping: episode GRPO with SmolLM2-135M on CaSiNo.
# These are the numbers that differ from the groups' files. Every one is [ours], and none was tuned.

model:
  dtype: bfloat16  # as Qwen's. On a processor without bfloat16 instructions, float32 is faster
  kv_cache_gib: 2
  batch_size: 40  # so that the dialogues under way fit the KV cache

policy:
  dialogue: {temperature: 0.7, max_tokens: 80}

method:
  cloning: {learning_rate: 3.0e-3, warmup: 0.05, steps: 200, batch_size: 2}
  group_size: 4
  grpo: {learning_rate: 3.0e-4, steps: 30, states_per_step: 4, kl: 0.0, checkpoint_every: 5}
