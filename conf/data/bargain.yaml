# @package _global_
# bargain's 504 training games. Scripted players of mixed skill play the episodes to clone.
defaults:
  - _dialogue
  - /train_partner: rules
  - /train_judge: rules
  - /teacher: rules
  - _self_

data:
  name: bargain
  max_turns: 8  # [ours] the length of the game, counting both players' turns
  max_tokens: 512  # [ours] for another model in a seat: a chat model's turn has about 90 words, and its move comes last
  source:
    _target_: socialexp.dialogue.games.bargain.tasks.Bargain
    split: train
    turns: ${data.max_turns}
  validation:
    _target_: socialexp.dialogue.games.bargain.tasks.Bargain
    split: tuning
    turns: ${data.max_turns}

credit:
  weights: {knowledge: 0}  # [ours] its rules score two dimensions, goal and relationship
  # [ours] At scale=laptop scripted players play the rollouts, since the model's would cost minutes an episode.
  rollout_agent: ${by_scale:model,teacher}
  rollout_partner: ${by_scale:model,train_partner}
