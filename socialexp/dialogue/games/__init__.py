"""Negotiation games with corpora of human dialogues, each scored by its own rules."""
