# The rules of a built-in benchmark.
_target_: socialexp.models.roles.Rules
role: partner
