# @package _global_
# How well what a method learns from ranks the moves of a state, against their true advantage from replays.
task:
  _target_: socialexp.tasks.audit.AuditCredit
  states: ${audit.states}
  moves: ${audit.moves}
  replays: ${audit.replays}
  draws: ${audit.draws}
  learned: ${audit.learned}
  method: ${method}
  model: ${model}
  seed: ${seed}
  force: ${force}

audit:  # [ours] all
  states: 512  # each is a random turn of a fresh episode
  moves: 4  # sampled in each state
  replays: 8  # of each move, to find its true value
  draws: 1  # of each move's signal, which are averaged; training gets 1, and many leave only the bias
  learned: true  # also audit the reward model or the critic, which is trained unless it is in the cache
