# [ours] bargain's rules score two dimensions, goal and relationship.
method:
  credit:
    weights: {goal: 1, relationship: 1, knowledge: 0}
