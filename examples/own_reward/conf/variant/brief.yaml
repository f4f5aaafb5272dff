# @package _global_
method:
  rewards:
    brevity:
      _target_: brevity.Brevity
      weight: 2.0
      characters: 80
