# @package _global_
defaults:
  - _dialogue_rl
  - _self_

method:
  _target_: openings.BriefOpenings
  name: openings
  policy: ${policy.dialogue}
