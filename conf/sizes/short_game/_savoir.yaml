# @package _global_
# [ours] all. SmolLM2 on a CPU gets too few credits for a reward model of the whole game, so this one has four turns.
data:
  max_turns: 4

method:
  demonstrations: 56
  episodes: 320
  reward_model: {ridge: 1.0}
  # The KL weight keeps the policy among turns like those that the reward model has seen.
  grpo: {steps: 16, states_per_step: 4, learning_rate: 3.0e-4, kl: 0.3}
