"""How kernels are compiled. No other folder imports Numba or llvmlite.

Kernels are written with `jit` (the decorators), `simd`, `memory`, `bundles`, `structs` and
`dispatch`. The rest serves those: `pipeline` chooses between `fast_compile` and `stock_compile`,
`cache` keeps the machine code on disk, and `vector` defines the SIMD type. `progress` tells users
and timers about compiling.
"""
