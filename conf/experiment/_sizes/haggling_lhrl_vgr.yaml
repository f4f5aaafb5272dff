# @package _global_
# [ours] all.
model:
  architecture: {width: 96, mlp_width: 192}

method:
  validation: {every: 20, size: 256}
