# @package _global_
method:
  credit:
    rollouts: 8  # [ours] scripted, so they cost little
    weights: {relationship: 0}  # [ours] or RL buys regard with the turn that should close the deal
