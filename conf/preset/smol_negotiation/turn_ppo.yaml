# @package _global_
# experiment=smol_negotiation: turn-level PPO on 1,024 judged episodes.
# The rows share one cloned model while the files of this folder agree on the data and the cloning.
# These are the numbers that differ from the groups' files. Every one is [ours].
# The cloning was tuned, and RL's settings are the better of two trials.

model:
  dtype: bfloat16  # as Qwen's. On a processor without bfloat16 instructions, float32 is faster
  kv_cache_gib: 2

policy:
  dialogue: {temperature: 0.5, max_tokens: 40}

data:
  source: {clone: agreed}

method:
  private_weight: 8.0  # a pretrained model can talk already, and has the selection to learn
  cloning: {optimizer: muon, learning_rate: 2.0e-3, warmup: 0.05, steps: 500, batch_size: 8}
  group_size: 1
  # With Muon at 1e-3, and gamma and lambda of 0.95, the critic's values swing from step to step, and the model stops talking.
  grpo: {learning_rate: 1.0e-4, schedule: linear, steps: 32, states_per_step: 32, checkpoint_every: 4}
  critic: {gamma: 1.0, gae_lambda: 1.0, minibatches: 2}
