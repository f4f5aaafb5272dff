# [ours] The game's rules score the goal alone.
method:
  credit:
    weights: {goal: 1, relationship: 0, knowledge: 0}
