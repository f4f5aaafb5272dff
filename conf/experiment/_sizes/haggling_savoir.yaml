# @package _global_
# [ours] all.
model:
  architecture: {width: 96, mlp_width: 192}

policy:
  dialogue: {temperature: 1.0, max_tokens: 32}

method:
  demonstrations: 3000
  cloning: {steps: 400}
  episodes: 600
  credit:
    weights: {relationship: 0}
  validation: {every: 20, size: 256}
