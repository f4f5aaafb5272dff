"""Improving a policy on episodes that were played beforehand: by imitation, or by DPO."""
