# @package _global_
# [ours] all. Sizes at which SAVOIR learns on a laptop; docs/learning.md says why the game has four turns.
data:
  max_turns: 4

method:
  demonstrations: 56
  episodes: 320
  reward_model: {ridge: 1.0}
  # The KL weight keeps the policy among turns like those that the reward model has seen.
  grpo: {steps: 16, states_per_step: 4, learning_rate: 3.0e-4, kl: 0.3}
