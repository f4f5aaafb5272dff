# One of several partners, drawn for each episode. See docs/partners.md.
_target_: socialexp.dialogue.partners.Pool
role: train_partner
members:  # [ours] each is clone, self, past, rules, a run's folder, {seed: N} or a whole partner; null removes one
  clone: clone
  self: self
  past: past
weights: {}  # how often a member is drawn, by its name; 1 unless given
per_group: false  # [ours] true draws one partner for all the episodes of a GRPO group
