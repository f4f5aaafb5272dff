# @package _global_
# What can be taken from a run of experiment=negotiation: episode GRPO against it alone, scored against it before and after.
# The data is CC BY-NC 4.0, so it is not for commercial use.
defaults:
  - override /method: episode_grpo
  - override /model: nano
  - override /data: dealornodeal
  - override /benchmark: dealornodeal
  - override /train_partner: local
  - override /partner: local
  - override /preset: ${first_preset:negotiation,nano}

target: outputs/my_run  # the finished run's folder
evaluate_before: true
train_partner: {name: "${target}", batch_size: "${model.batch_size}", cache_replies: false}
partner: {name: "${target}", batch_size: "${model.batch_size}", cache_replies: false}

method:
  grpo: {optimizer: muon, learning_rate: 1.0e-3}  # [ours]
  validation: {every: null}
