# @package _global_
# The fixed partner is bargain's scripted one.
hydra:
  sweeper:
    params:
      partner: self,rules
