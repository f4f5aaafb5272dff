# @package _global_
# MotiveBench: 600 questions. A path is the folder of its three *_questions.json files.
defaults:
  - _questions
  - _self_

benchmark:
  name: motivebench
  scoring: mean  # [stated] over orders of the options
  votes: 6  # [ours] rotations, so that the answer stands once under each letter
  source:
    _target_: socialexp.questions.sets.motivebench.MotiveBench
