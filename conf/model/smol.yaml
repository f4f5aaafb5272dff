defaults:
  - _local
  - _self_

name: HuggingFaceTB/SmolLM2-135M-Instruct
dtype: float32
kv_cache_gib: 1
gradient_checkpointing: false
lora:  # null trains every weight
  rank: 8  # [stated] by Sotopia-RL, as is alpha
  alpha: 16
  targets: all-linear  # [ours] or a list, such as [q_proj,v_proj]
