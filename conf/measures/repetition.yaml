# How often the agent repeats itself within a dialogue.
repetition:
  _target_: socialexp.evaluation.measures.Repetition
  words: 4  # [ours] the length of a run of words
  limit: null  # measure only this many episodes
