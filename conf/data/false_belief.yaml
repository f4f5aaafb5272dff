# @package _global_
# Generated stories, each with a reference rationale. None of them is in the benchmark's splits.
defaults:
  - /train_partner: rules
  - /train_judge: rules
  - /teacher: rules
  - _self_

data:
  _target_: socialexp.questions.data.QuestionData
  name: false_belief
  limit: null  # the first so many questions, any number; null is 5,400
  judge: ${train_judge}
  teacher: ${teacher}
  source:
    _target_: socialexp.questions.false_belief.stories.FalseBelief
    split: train
    size: ${data.limit}
    distractors: 2  # [ours] irrelevant sentences, up to 6
    distracted: false  # true puts them in every story
  validation:
    _target_: socialexp.questions.false_belief.stories.FalseBelief
    split: tuning
