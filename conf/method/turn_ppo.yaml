# @package _global_
# A baseline: PPO with a critic over the agent's turns. [stated] here means by SocialRL (arXiv 2609.09764).
# It plays and rewards episodes as episode GRPO does, and has all of that method's keys.
defaults:
  - episode_grpo
  - _self_

method:
  _target_: socialexp.methods.turn_ppo.recipe.TurnPpo
  name: turn_ppo
  critic:  # its optimizer and schedule are those under grpo
    gamma: 0.95  # [stated] the discount for each of the agent's turns
    gae_lambda: 0.95  # [stated]
    rate: 2.0  # [stated] its learning rate, as a multiple of the policy's
    minibatches: 1  # [ours] its updates in a step, each on a part of the step's states
