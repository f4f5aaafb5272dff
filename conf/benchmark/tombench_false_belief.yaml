# @package _global_
# ToMBench's false-belief task: 600 questions, broken down into facts, true beliefs and false beliefs.
defaults:
  - tombench
  - _self_

benchmark:
  name: tombench_false_belief
  source:
    _target_: socialexp.questions.sets.tombench.ToMBenchFalseBelief
