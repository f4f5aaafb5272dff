# @package _global_
# LHRL-VGR at scale=laptop: minutes of SmolLM2-135M on a built-in benchmark.
# LoRA on a small model, over few steps, needs learning rates far above the papers'.
# These are the numbers that differ from the groups' files. Every one is [ours].

policy:
  dialogue: {plan_tokens: 56, max_tokens: 24}

benchmark:
  limit: 16

method:
  demonstrations: 64
  planned_turns: 96
  teacher_tokens: 24
  cloning: {learning_rate: 3.0e-3, warmup: 0.05, batch_size: 4}
  episodes: 12
  replies: 2
  grpo:
    learning_rate: 5.0e-4
    steps: 4
    states_per_step: 2
    kl: 0.0  # so there is no reference pass, and a group of equal rewards takes no pass at all
