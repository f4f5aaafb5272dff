# @package _global_
task:
  _target_: socialexp.tasks.ratings.Ratings
  runs: ${ratings.runs}
  compare: ${ratings.compare}
  items: ${ratings.items}
  key: ${ratings.key}
  filled: ${ratings.filled}
  seed: ${seed}

ratings:
  # To write a sheet:
  runs: []  # the folders of two runs
  compare: replies  # replies, strategies or credit
  items: 50  # [ours] the most rows in the sheet; null: all
  # To read filled copies of it:
  key: null  # the key.json that was written beside the sheet
  filled: []  # CSV files, one per rater, or folders of them
