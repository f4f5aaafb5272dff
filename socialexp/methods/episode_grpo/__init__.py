"""Episode GRPO, a baseline of ours: groups of whole episodes, with no credit rule or reward model."""
