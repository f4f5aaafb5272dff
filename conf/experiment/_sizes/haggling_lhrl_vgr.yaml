# @package _global_
# [ours] all.
model:
  architecture: {width: 96, mlp_width: 192}

method:
  router: {threshold: 0.1}
  grpo: {steps: 40}
  validation: {every: 20, size: 256}
