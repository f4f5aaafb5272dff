defaults:
  - _trainable
  - _self_

name: HuggingFaceTB/SmolLM2-135M-Instruct
dtype: float32
kv_cache_gib: 1
gradient_checkpointing: false
