defaults:
  - _trainable
  - _self_

name: Qwen/Qwen3-4B
thinking: false  # [ours] a policy that reasons turns it on for its own requests
