# @package _global_
defaults:
  - override /method: episode_grpo
  - override /model: nano
  - override /data: game
  - override /benchmark: game
  - override /train_partner: rules  # the scripted player
  - override /partner: rules

data:
  name: market
  source: {_target_: market.Market, path: train.csv}
  max_turns: 6

benchmark:
  name: market
  source: {_target_: market.Market, path: test.csv}
  max_turns: 6
  repeats: 4  # episodes for each scenario and seat

model:
  architecture: {layers: 2, width: 64, mlp_width: 128}

policy:
  dialogue: {temperature: 1.0, max_tokens: 12}

method:
  demonstrations: 400  # scripted dialogues to imitate
  cloning: {steps: 100}
  grpo: {steps: 60, states_per_step: 12, learning_rate: 1.0e-3}

evaluate_before: true  # also score the model before RL

wandb:
  mode: disabled
