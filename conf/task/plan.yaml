defaults:
  - run@planned
  - _rejudge
  - _crossplay
  - _self_

_target_: socialexp.tasks.plan.DryRun
rejudge: ${rejudge}
crossplay: ${crossplay}
