# @package _global_
# The keys of task=trial. Every value is [ours]. A loop is a stage's items, such as episodes, or its steps.
trial:
  _target_: socialexp.tasks.trial.task.TrialSettings
  budget: 5  # the most dollars for the whole trial
  share: 0.1  # of each loop; a short or cheap one gets more
  seconds: 180  # for each loop, beyond the 11 items on each rank or the 3 steps that it always gets
  seed: null  # chooses the items; null takes others each time, since replies that are cached seem free
