# @package _global_
# Generated stories that each have all three answers, by who is asked about. Needs no download.
defaults:
  - /partner: rules
  - /judge: rules
  - _self_

benchmark:
  _target_: socialexp.evaluation.questions.QuestionBenchmark
  name: false_belief_balanced
  limit: null  # the first so many questions, any number; null is 1,080. A multiple of 18 is exactly balanced
  votes: 1  # askings of each question; with more than one, its options change places
  scoring: majority  # of the askings, or their mean
  analyses: ${analyses}
  source:
    _target_: socialexp.questions.false_belief.balanced.BalancedFalseBelief
    split: test  # or tuning, for choosing settings
    size: ${benchmark.limit}
    distractors: 2  # [ours] irrelevant sentences, up to 6, for the analysis of distractors
    distracted: false  # true puts them in every story
