# @package _global_
defaults:
  - /sizes/nano/_credit_pipeline
