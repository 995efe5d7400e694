"""Grow trees on features of few values, without histograms.

Such a table has so few possible cuts that a row can have a bit for each, which says whether the row
goes left. One pass over a node's rows then shows which cuts part them. The node adds up the sides
of eight of those at once, each in a lane of a SIMD vector, as an extra tree does.

::

    table.py     the bits of all rows
    search.py    list a node's cuts, score them, and keep the best
    subtree.py   the kernel
"""
