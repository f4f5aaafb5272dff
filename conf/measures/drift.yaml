# How far the agent's talk has drifted from the people's: another clone's loss per token on its turns.
drift:
  _target_: socialexp.evaluation.drift.Drift
  limit: 600  # [ours] measure only this many episodes
  reader:  # the held-out partner of a panel, which is then cloned once for both
    _target_: socialexp.dialogue.casting.Clone
    role: measures.drift.reader
    seed: ${oc.select:partner.members.held_out.seed,103}  # [ours]
    source: ${oc.select:partner.members.held_out.source,{}}
