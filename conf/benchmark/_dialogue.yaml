# @package _global_
# The keys of every dialogue benchmark.
benchmark:
  _target_: socialexp.evaluation.dialogue.DialogueBenchmark
  limit: null  # play only this many episodes
  sample_seed: 0  # picks them; the same for every model and run seed
  seats: listed  # listed (the benchmark's own) or both; they differ on sotopia_hard: 100 episodes or 140
  max_turns: 20  # [stated] actions of both agents together
  stale: second_agent_passes  # [stated] as in sotopia 0.1.4; three_passes is its later rule
  max_tokens: 256  # [ours] of a turn by a partner model; the agent's is policy.dialogue.max_tokens
  repeats: 1  # [ours] how often each task and seat is played
  partner: ${partner}
  judge: ${judge}
