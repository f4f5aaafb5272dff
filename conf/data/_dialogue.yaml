# @package _global_
# The keys of every source of training dialogues.
data:
  _target_: socialexp.dialogue.data.DialogueData
  limit: null  # train on a fixed sample of this many tasks, and as many demonstrations
  max_turns: 20  # [stated] the most actions in an episode, counting both agents'
  stale: second_agent_passes  # [stated] when a stalled dialogue ends, as in sotopia 0.1.4; three_passes is its later rule
  max_tokens: 256  # [ours] the token limit of a turn by a partner or teacher model
  validation: null  # the tasks that method.validation scores, in the same form as data.source
  partner: ${train_partner}
  validation_partner: null  # in the form of a pool's member, or a pool; null is train_partner
  judge: ${train_judge}
  teacher: ${teacher}
