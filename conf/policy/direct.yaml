# One request a turn, and a question's letter with no reasoning asked for.
_target_: socialexp.evaluation.benchmark.Policy
name: direct
dialogue:
  _target_: socialexp.dialogue.policy.DirectPolicy
  max_tokens: 256  # [ours] of a turn; speech that runs into it is kept
  temperature: 1.0  # [stated]
questions:
  _target_: socialexp.questions.policy.DirectAnswer
  max_tokens: 2048  # [ours] room for a model that reasons of its own accord
  temperature: 0.0  # [ours]
