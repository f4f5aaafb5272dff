# Several partners, each of which plays the whole benchmark and gives metrics such as goal_NAME. See docs/partners.md.
_target_: socialexp.dialogue.partners.Panel
role: partner
members:  # [ours] each is clone, self, rules, a run's folder, {seed: N} or a whole partner; null removes one
  clone: clone  # the first also gives the plain metrics, such as goal
  self: self
