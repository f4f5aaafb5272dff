# A frozen copy of the agent as it was before RL. Without RL, that is the agent itself.
_target_: socialexp.dialogue.casting.Clone
role: partner
seed: null  # clone under this seed, and not the run's own
source: {}  # clone with these keys of data.source changed
