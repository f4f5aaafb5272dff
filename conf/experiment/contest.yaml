# @package _global_
# The papers' dialogue methods and the field's baselines, with model=nano on Deal or No Deal. See docs/dialogue_methods.md.
# Every row trains against one pool with at most 6,144 judged episodes, and then plays a clone that it never met, and itself.
# The rows' settings are in variant/contest/ and preset/negotiation/.
# The data is CC BY-NC 4.0, so it is not for commercial use.
defaults:
  - override /model: nano
  - override /data: dealornodeal
  - override /benchmark: dealornodeal
  - override /train_partner: pool
  - override /partner: held_out
  - override /preset: ${first_preset:negotiation,nano}

train_partner:
  members:
    past: null
    other: {seed: 101, source: {clone: all}}  # it also learned the people's failures
  per_group: true

partner:
  members: {clone: null}

evaluate_before: true

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: 21,22,23,24,25  # Seed 4 is for tuning.
      variant: contest/clone,contest/paper,contest/savoir,contest/uniform,contest/lhrl_vgr,contest/episode_grpo,contest/turn_ppo,contest/filtered_cloning,contest/sdpo
