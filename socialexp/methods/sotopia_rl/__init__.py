"""Sotopia-RL: credit by a judge's ratings of utterances (arXiv 2508.03905)."""
