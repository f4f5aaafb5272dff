# @package _global_
# Your own dialogues, for method=cloning. Unless you choose others, a model that a CPU can train is scored by its held-out loss.
defaults:
  - _dialogue
  - /train_partner: self
  - optional /usual_model: smol
  - optional /usual_benchmark: chats
  - optional /preset_data: chats  # whose presets it takes, as does any data that builds on this file
  - _self_

data:
  name: chats
  path: null  # OpenAI messages, ShareGPT, or a sheet with the columns dialogue, speaker and text
  source:
    _target_: socialexp.dialogue.chats.Chats
    path: ${data.path}
    split: train
    speakers: null  # [ours] whose turns to clone, as [Ann,Bo]; null: the assistant if there is one, else everyone
    held_out: 0.1  # [ours] the share of the dialogues for the test, and as many again for validation
  validation:
    _target_: socialexp.dialogue.chats.Chats
    path: ${data.path}
    split: validation
    speakers: ${data.source.speakers}
    held_out: ${data.source.held_out}

train_judge:
  _target_: socialexp.dialogue.chats.NoJudge
  role: train_judge
teacher: ${train_judge}
