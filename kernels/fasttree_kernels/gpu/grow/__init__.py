"""Grow trees: draw roots, open nodes, partition rows and write leaves."""
