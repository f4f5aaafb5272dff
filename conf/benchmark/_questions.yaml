# @package _global_
# What every question benchmark has. Only an analysis can need the judge.
defaults:
  - /partner: api
  - /judge: api
  - _self_

benchmark:
  _target_: socialexp.evaluation.questions.QuestionBenchmark
  path: null  # your copy of the set, instead of a download
  limit: null  # a sample of so many questions, the same for every model and seed
  votes: 1  # askings of each question; with more than one, its options change places
  scoring: majority  # of the askings, or their mean
  analyses: ${analyses}
  source:
    path: ${benchmark.path}
