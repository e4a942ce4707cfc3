"""Benchmarks. Every target is a ratio to a peer in the same run, all on loopback."""
