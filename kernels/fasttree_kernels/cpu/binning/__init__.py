"""Kernels that place bin edges and turn values into bin codes.

- `edges`: a sorted sample of each feature -> its bin edges
- `encode`: values and edges -> bin codes, and a list of the values that the edges missed.
  `buckets` and `keys` are its two quick searches
- `tails`: all values of a long tail -> better edges for the bins in that tail

`fasttree.binning` calls them in this order. For a short, wide table, `ranks` does all at once.
"""
