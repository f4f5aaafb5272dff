# @package _global_
# experiment=smol_negotiation: SAVOIR with our additions on 1,024 judged episodes.
# The rows share one cloned model while the files of this folder agree on the data and the cloning.
# These are the numbers that differ from the groups' files. Every one is [ours], and only the cloning was tuned.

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
  episodes: 40
  utterances: null
  reward_model_from: policy
  reward_model: {head: likelihood, learning_rate: 3.0e-4, epochs: 2}
  group_size: 8
  grpo: {learning_rate: 2.0e-4, schedule: linear, steps: 32, states_per_step: 4, kl: 0.5, checkpoint_every: 4}

credit:
  rollouts: 1
  per_player: 4
  dropped: resampled
  common_seeds: true
  alternatives: 5
  most_judged: 984
