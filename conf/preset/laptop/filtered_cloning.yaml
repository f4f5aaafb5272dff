# @package _global_
# Filtered cloning at scale=laptop: minutes of SmolLM2-135M on a built-in benchmark.
# LoRA on a small model, over few steps, needs learning rates far above the papers'.
# These are the numbers that differ from the groups' files. Every one is [ours].

policy:
  dialogue: {max_tokens: 24}

benchmark:
  limit: 32

method:
  demonstrations: 48
  cloning: {learning_rate: 3.0e-3, warmup: 0.05, steps: null, batch_size: 2}
  rounds: 2
  episodes: 24
  sft: {learning_rate: 1.0e-3, batch_size: 2}
