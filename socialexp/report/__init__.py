"""Reporting run folders as tables, as one web page, and in W&B."""
