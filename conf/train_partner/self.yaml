# The agent's own model, in the other seat too.
_target_: socialexp.models.roles.SelfPlay
role: train_partner
