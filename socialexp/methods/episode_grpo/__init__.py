"""Episode GRPO: whole episodes as a group, with no credit and no reward model. A baseline of ours."""
