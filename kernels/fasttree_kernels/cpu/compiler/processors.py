"""Choose the processor that kernels are compiled for, so that their code runs on other machines.

On x86 that is the level x86-64-v3, which has AVX2. Most kernels run as fast with it as with the
host's own instructions. The few that gain from AVX-512 also have code for x86-64-v4.
"""

import functools
from typing import NamedTuple

import numba
from llvmlite import binding
from numba.core import codegen


class Processor(NamedTuple):
    """In LLVM's terms: a name, and the features that are added to it or taken from it."""

    name: str
    features: str = ""

    @property
    def has_avx512(self) -> bool:
        return self.name == _V4.name or "+avx512bw" in self.features.split(",")


_V3 = Processor("x86-64-v3")
_V4 = Processor("x86-64-v4")

# All that LLVM may use at each level, beyond what every 64-bit x86 has.
_V2_FEATURES = {"crc32", "cx16", "popcnt", "sahf", "sse3", "sse4.1", "sse4.2", "ssse3"}
_V3_FEATURES = _V2_FEATURES | {
    "avx",
    "avx2",
    "bmi",
    "bmi2",
    "f16c",
    "fma",
    "lzcnt",
    "movbe",
    "xsave",
}
_V4_FEATURES = _V3_FEATURES | {"avx512bw", "avx512cd", "avx512dq", "avx512f", "avx512vl"}


@functools.cache
def native() -> Processor:
    """What Numba itself compiles for: the host, unless its settings name another."""
    name = numba.config.CPU_NAME or binding.get_host_cpu_name()
    features = numba.config.CPU_FEATURES
    return Processor(name, codegen.get_host_cpu_features() if features is None else features)


@functools.cache
def runnable(is_wide: bool) -> list[Processor]:
    """The processors whose code a kernel may load here. It is compiled for the first."""
    present = {flag[1:] for flag in native().features.split(",") if flag.startswith("+")}
    is_chosen_by_user = numba.config.CPU_NAME is not None or numba.config.CPU_FEATURES is not None
    if is_chosen_by_user or not present >= _V3_FEATURES:
        return [native()]
    return [_V4, _V3] if is_wide and present >= _V4_FEATURES else [_V3]


def has_byte_shuffle() -> bool:
    """Whether all kernels may use x86's instruction that picks bytes from a vector."""
    processor = runnable(False)[0]
    return processor.name in (_V3.name, _V4.name) or "+ssse3" in processor.features.split(",")
