# @package _global_
defaults:  # These two have no keys that the class would have to take.
  - override /judge: rules
  - override /train_judge: rules

judge:
  _target_: manners.Manners
  fine: 2.0

train_judge:
  _target_: manners.Manners
  fine: 2.0
