"""A node's rows, bins and scales, and the state that all growth kernels share.

`state` has the bundles that kernels take, and `records` the structs within them. `interfaces` says
what a criterion and a histogram layout must supply.
"""
