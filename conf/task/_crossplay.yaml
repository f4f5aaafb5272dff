# @package _global_
# The keys of task=crossplay. With task=plan, they price it.
crossplay:
  _target_: socialexp.tasks.crossplay.Crossplay
  runs: []  # runs, sweeps, or folders that hold them at any depth
  names: null  # new names for the rows, as in report.names
  transcripts: 4000  # [ours] the most that the page holds; beyond that, it holds a sample
  benchmark: ${benchmark}
  engine: ${engine}
  server: ['${api.base_url}', '${api.api_key_env}']
  seed: ${seed}
  force: ${force}
  run_dir: ${run_dir}
