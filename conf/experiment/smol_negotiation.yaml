# @package _global_
# SmolLM2-135M with LoRA on all of Deal or No Deal's test games, against a panel: SAVOIR and turn-level PPO, each with its control.
# The numbers are in preset/smol_negotiation/.
# The data is CC BY-NC 4.0, so it is not for commercial use.
defaults:
  - override /model: smol
  - override /data: dealornodeal
  - override /benchmark: dealornodeal
  - override /train_partner: pool
  - override /partner: held_out
  - override /preset: ${first_preset:smol_negotiation}

train_partner:
  members: {past: null}
  per_group: true

evaluate_before: true

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      variant: negotiation/savoir,negotiation/turn_ppo
      method.shuffle_rewards: false,true
