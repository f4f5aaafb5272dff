# @package _global_
task:
  _target_: socialexp.tasks.report.Compare
  folders: ${report.folders}
  baseline: ${report.baseline}
  names: ${report.names}
  transcripts: ${report.transcripts}

report:
  folders: []  # runs, sweeps, or folders that hold them at any depth
  baseline: null  # the row that the others are compared with; null: the first
  names: null  # new names: one for each row in order, as [Clone,Ours], or for some, as {cloning:Clone}
  transcripts: 4000  # [ours] the most that the page holds; beyond that, it holds a sample
