"""Cloning, reward models and the GRPO learner."""
