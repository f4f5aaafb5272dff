defaults:
  - plan
  - _trial
  - _self_

_target_: socialexp.tasks.trial.task.TrialRun
settings: ${trial}
