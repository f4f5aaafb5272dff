# A panel of the run's own clone, a clone of another seed, and the agent itself. See docs/partners.md.
_target_: socialexp.dialogue.partners.Panel
role: partner
members:
  clone: clone
  held_out: {seed: 103}  # [ours] give this seed to no run, pool or validation
  self: self
