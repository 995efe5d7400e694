"""Grow trees: draw roots, partition rows and write leaves. Start at `subtree.grow_subtrees`."""
