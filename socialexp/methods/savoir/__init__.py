"""SAVOIR: credit by Shapley values of expected utility (arXiv 2604.18982)."""
