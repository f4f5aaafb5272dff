# @package _global_
# ToMBench: 2,860 questions. A path is the folder of its twenty files.
defaults:
  - _questions
  - _self_

benchmark:
  name: tombench
  language: en  # or zh
  votes: 5  # [stated] the majority of five askings with shuffled options
  source:
    _target_: socialexp.questions.sets.tombench.ToMBench
    language: ${benchmark.language}
