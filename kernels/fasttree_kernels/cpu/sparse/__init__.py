"""Grow trees on sparse bins. A node costs what its drawn features store, and what its split moves.

::

    bins.py        the stored cells, and a node's cells in one feature
    draws.py       which of a node's drawn features can have cells
    kept.py        the histogram that large nodes hand down, if most features are drawn
    search.py      fill a feature's slots from its cells, and score them as dense growth does
    partition.py   move the rows that do not follow the zeros
    subtree.py     the kernel

The trees are those of the dense bins. Unlike there, a node's row entries are in no order.
"""
