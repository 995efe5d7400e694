"""Benchmarks: `python -m bench.compare` beside the peers, and `pytest bench` for fasttree alone."""
