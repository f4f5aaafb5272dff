# @package _global_
defaults:
  - /credit: shapley  # First, since Hydra reads this list backwards and a credit rule's defaults depend on the data.
  - _credit_pipeline
  - _self_

method:
  name: savoir
