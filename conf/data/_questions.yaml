# @package _global_
# What every set of training questions has.
defaults:
  - /train_partner: self
  - /train_judge: api
  - /teacher: api
  - _self_

data:
  _target_: socialexp.questions.data.QuestionData
  path: null  # your file, instead of a download
  limit: null  # a sample of so many questions, the same for every seed
  judge: ${train_judge}
  teacher: ${teacher}
  source:
    path: ${data.path}
