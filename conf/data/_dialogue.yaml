# @package _global_
# The keys of every source of training dialogues.
data:
  _target_: socialexp.dialogue.data.DialogueData
  limit: null  # train on a fixed sample of this many tasks, and as many demonstrations
  max_turns: 20  # [stated] actions of both agents together
  stale: second_agent_passes  # [stated] as in sotopia 0.1.4; three_passes is its later rule
  max_tokens: 256  # [ours] of a turn by a partner or teacher model
  validation: null  # tasks for method.validation, given as source is
  partner: ${train_partner}
  judge: ${train_judge}
  teacher: ${teacher}
