# @package _global_
# [ours] all. docs/learning.md says why the game has four turns.
benchmark:
  limit: 168
  max_turns: 4

data:
  max_turns: 4

method:
  demonstrations: 56
  episodes: 320
  credit:
    rollouts: 8  # scripted, so they cost little
    weights: {relationship: 0}  # or RL buys regard with the turn that should close the deal
  reward_model: {ridge: 1.0}
  grpo: {steps: 16, states_per_step: 4, learning_rate: 3.0e-4}
