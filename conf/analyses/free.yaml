# The analyses of a model's reasoning that need no judge.
# Each is left out where the questions or the replies give it nothing to study.
option_mentions:  # [reported]
  _target_: socialexp.evaluation.analyses.OptionMentions
stage_accuracy:  # [reported]
  _target_: socialexp.evaluation.analyses.StageAccuracy
  judge: null  # null: rules rate each stage, which they can on false_belief, and on bigtom with its rationales
distractors:  # [reported] asks again each question that comes with distractors (false_belief, bigtom)
  _target_: socialexp.evaluation.analyses.Distractors
  writer: null
