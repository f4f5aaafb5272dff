"""Turning Hydra's composed config into validated objects."""
