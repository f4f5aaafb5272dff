# @package _global_
# experiment=camping: episode GRPO with SmolLM2-135M on CaSiNo. The sizes are what one core can do in about an hour.
# These are the numbers that differ from the groups' files. Every one is [ours].

model:
  kv_cache_gib: 2
  batch_size: 40  # so that the dialogues under way fit the KV cache

policy:
  dialogue: {temperature: 0.7, max_tokens: 80}

benchmark:
  limit: 50  # a fixed quarter of the 200 test episodes

method:
  cloning: {learning_rate: 3.0e-3, warmup: 0.05, steps: 100, batch_size: 2}
  group_size: 4
  grpo: {learning_rate: 3.0e-4, steps: 10, states_per_step: 2, kl: 0.0, checkpoint_every: 5}
