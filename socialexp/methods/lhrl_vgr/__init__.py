"""LHRL-VGR: plans and replies trained together under a variance gate (arXiv 2608.05832)."""
