# @package _global_
# The scripted partner, the agent itself, and an untrained local model.
hydra:
  sweeper:
    params:
      partner: rules,self,local
