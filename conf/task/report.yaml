# @package _global_
task:
  _target_: socialexp.tasks.report.Compare
  folders: ${report.folders}
  baseline: ${report.baseline}

report:
  folders: []  # runs, sweeps, or folders that hold them at any depth
  baseline: null  # the row that the others are compared with; null: the first
