"""Benchmarks: each figure is socialexp beside a peer, measured in one run."""
