# @package _global_
task:
  _target_: socialexp.tasks.calibrate.Calibrate
  of: ${calibrate.of}
  ratings: ${calibrate.ratings}
  limit: ${calibrate.limit}
  judge: ${judge}
  method: ${method}
  model: ${model}
  seed: ${seed}
  force: ${force}

calibrate:
  of: judge  # judge, or credit: the method's credit rule, with train_judge
  ratings: sotopia  # or casino: the negotiators' own satisfaction and liking, for a judge
  limit: null  # a fixed sample of this many episodes; for credit, each seat of an episode counts as one
