# @package _global_
# SAVOIR's ablation on Deal or No Deal with model=nano, against the frozen clone. See docs/learning.md.
# The numbers are in _sizes/negotiation_*.yaml. The data is CC BY-NC 4.0, so it is not for commercial use.
defaults:
  - override /model: nano
  - override /data: dealornodeal
  - override /benchmark: dealornodeal

benchmark:
  repeats: 4  # [ours]

policy:
  dialogue: {max_tokens: 24}  # [ours] The clone's turns have about seven words, unless it has begun to babble.

data:
  source: {clone: agreed, permute_items: true}  # [ours]

method:
  cloning: {steps: 2200}  # [ours] With fewer, the clone often names a share that it did not agree to.

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: 4,5,6  # Settings were chosen with lower seeds.
      variant: negotiation/clone,negotiation/savoir,negotiation/paper,negotiation/utility_only,negotiation/shapley_only,negotiation/uniform,negotiation/episode_grpo,negotiation/shuffled
