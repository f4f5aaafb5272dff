# @package _global_
# The validation of every method that goes on after cloning.
method:
  validation:  # [ours] all. The real score on data.validation while RL runs
    every: null  # steps between two scorings; null scores nothing
    size: 256  # episodes or questions in each
    keep_best: true  # RL's result is its best checkpoint, and not its last
