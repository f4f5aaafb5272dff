# @package _global_
defaults:
  - cloning
  - _self_

method:
  _target_: filtered.FilteredCloning
  name: filtered
  policy: ${policy.dialogue}
  episodes: 500
