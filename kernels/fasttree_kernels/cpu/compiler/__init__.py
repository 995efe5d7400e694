"""How kernels are compiled. No other folder imports Numba or llvmlite.

Kernels are written with `jit` (the decorators), `simd`, `memory`, `bundles`, `structs` and
`dispatch`. The rest serves those: `pipeline` chooses between `fast_compile` and `stock_compile`,
`processors` chooses the instructions, and `vector` defines the SIMD type. `cache` keeps the machine
code on disk, in `cache_folders`. `interruptions` makes forks and Ctrl-C safe, and `progress` tells
users and timers about compiling.
"""
