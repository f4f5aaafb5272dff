"""Train language models in social skill, and evaluate them."""
