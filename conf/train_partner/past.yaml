# The agent as it was earlier in its training.
_target_: socialexp.dialogue.partners.Past
role: train_partner
checkpoints: 4  # [ours] how many episode GRPO keeps, evenly spaced; the first is the clone
