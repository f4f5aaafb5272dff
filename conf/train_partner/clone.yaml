# The agent as RL found it, frozen. Without RL, that is the agent itself.
_target_: socialexp.dialogue.casting.Clone
role: train_partner
