# @package _global_
defaults:
  - /family: dialogue_${scale}
  - /policy: direct
  - _self_

method:
  _target_: socialexp.methods.method.Untrained
  name: none
