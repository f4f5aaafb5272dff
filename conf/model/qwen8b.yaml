defaults:
  - _local
  - _self_

name: Qwen/Qwen3-8B
thinking: false  # [ours] a policy that reasons turns it on for its own requests
gradient_checkpointing: true
lora:  # null trains every weight
  rank: 8  # [stated] by Sotopia-RL, as is alpha
  alpha: 16
  targets: all-linear  # [ours] or a list, such as [q_proj,v_proj]
