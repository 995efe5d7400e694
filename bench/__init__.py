"""Benchmarks: `python -m bench` beside the peers, and `pytest bench` for fasttree alone.

`cases` is the table of all cases. `run` sends each to a `worker` process, which calls a function of
`measures` with a `trial`. `report` turns the `figures` that come back into tables.
"""
