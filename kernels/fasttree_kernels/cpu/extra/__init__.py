"""Grow extra trees without histograms.

A feature offers one random cut, so a node needs only the feature's range, and the sums on the left
of that cut. A node searches a group of eight features at once, each in a lane of a SIMD vector.

==========  ========================================================================
`groups`    draws a group of features, copies their codes, and finds their ranges
`cuts`      draws each feature's cut
`sums`      adds up the rows on the left of the cuts
`search`    scores the cuts, and keeps the best
`subtree`   the kernel
==========  ========================================================================
"""
