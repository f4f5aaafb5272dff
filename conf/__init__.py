"""Hydra config groups, shipped as `socialexp.conf`."""
