# @package _global_
# [ours] all. LoRA on a small model, over few steps, needs rates far above the papers'.
defaults:
  - /sizes/laptop/cloning
  - _self_

method:
  episodes: 32
  utterances: null
  reward_model: {learning_rate: 1.0e-3, epochs: 1, batch_size: 4}
  samples: 8
  grpo: {steps: 6, states_per_step: 2, learning_rate: 5.0e-4}
