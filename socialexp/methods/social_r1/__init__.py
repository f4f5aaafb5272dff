"""Social-R1: rewards for the process of social reasoning (arXiv 2603.09249)."""
