"""Kernels that place bin edges and turn values into bin codes.

edges.py    a sorted sample of each feature -> its bin edges
encode.py   values and edges -> bin codes, and a list of the values that the edges missed
tails.py    all values of a long tail -> better edges for the bins in that tail

`fasttree.binning` calls them in this order.
"""
