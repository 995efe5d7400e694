"""Grow the subtree of a node of up to 64 rows, from rows that are sorted once by each feature.

Most nodes of a deep tree are this small, and a histogram's loops would cost them more to start than
to run. Here a node is a word with a bit for each of its rows, so no rows are moved. One loop over
those bits scores four features at a time. The splits are those that a histogram gives.

==============  ====================================================================================
`state.py`      the arrays. It explains *rows*, *places* and *runs*
`orders.py`     sorts the rows by their bins, and by their values where a search needs that
`sides.py`      the running sums of a cut's two sides, for each kind of target
`search.py`     finds a node's best split
==============  ====================================================================================

The loop over the nodes is `grow/presorted.py`.
"""
