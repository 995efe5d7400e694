"""Grow extra trees without histograms.

A feature offers one random cut, so a node needs only the feature's range, and the sums on the left
of that cut. A node searches a group of eight features at once, each in a lane of a SIMD vector.

::

    state.py       what the kernel takes besides the bundles of all growth
    centres.py     fill in the bins' centres where binning kept none
    groups.py      draw a group of features, copy their codes, and find their ranges
    cuts.py        draw each feature's cut
    small.py       both of those steps in a small subtree that tries all features
    sums.py        add up the rows on the left of the cuts
    search.py      score the cuts, and keep the best
    partition.py   send the rows to the sides that their sums were added to
    subtree.py     the kernel

The trees are those that `split/random_cuts.py` finds from histograms.
"""
