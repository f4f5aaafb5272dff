# @package method.credit
# [ours] The expected utility after an utterance, minus that before it.
defaults:
  - _game
  - _self_

estimator:
  _target_: socialexp.methods.savoir.estimators.InOrder
