"""Benchmarks, and the statistics of their scores."""
