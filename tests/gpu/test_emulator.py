"""The emulator notices the faults that it is there to notice."""

import re

import numpy as np
import pytest
from emulator import KernelError
from grow_requests import assert_same_trees

from fasttree import bin_table
from fasttree.criteria import SQUARED_ERROR
from fasttree.grow import grow_trees
from fasttree.grow.request import GrowRequest
from fasttree_kernels.records import GrowthParams, Targets

X = np.random.default_rng(0).normal(size=(1500, 3))
PARAMS = GrowthParams(3, False, 3, 2, 1, 0.0, 0.0)
REQUEST = GrowRequest(
    bin_table(X, 32).bins, Targets(X.prod(axis=1), 0, None), SQUARED_ERROR, PARAMS, np.array([0])
)


def grow_with_barrier_replaced(make_emulator, number, replacement):
    def edit(source):
        if "build_histograms" not in source:
            return source
        barrier = list(re.finditer(r"__syncthreads\(\)", source))[number]
        return source[: barrier.start()] + replacement + source[barrier.end() :]

    with make_emulator(edit=edit).in_use():
        assert_same_trees(grow_trees(REQUEST, "cuda"), grow_trees(REQUEST, "reference"), REQUEST)


def test_the_unchanged_kernel_passes(make_emulator):
    grow_with_barrier_replaced(make_emulator, -1, "__syncthreads()")


def test_a_removed_barrier_changes_the_tree(make_emulator):
    with pytest.raises(AssertionError):
        grow_with_barrier_replaced(make_emulator, -1, "0")


def test_a_barrier_that_some_threads_skip_is_an_error(make_emulator):
    with pytest.raises(KernelError, match="different barriers"):
        grow_with_barrier_replaced(make_emulator, -1, "threadIdx.x ? __syncthreads() : void()")
