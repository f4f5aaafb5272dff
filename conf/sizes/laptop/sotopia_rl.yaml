# @package _global_
# The same for savoir and sotopia_rl, so that they share their cloning and their episodes.
defaults:
  - /sizes/laptop/_credit_pipeline
