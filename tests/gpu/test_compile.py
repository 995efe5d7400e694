"""NVRTC builds every variant of every kernel, with the CPU's arithmetic. No GPU is needed."""

import inspect
import pkgutil
import re
from importlib import import_module
from itertools import product

import numpy as np
import pytest

from fasttree import DecisionTreeRegressor, bin_table
from fasttree.criteria import ENTROPY, GINI, POISSON, SQUARED_ERROR
from fasttree.grow import grow_trees
from fasttree.grow.bootstrap import Bootstrap
from fasttree.grow.request import GrowRequest
from fasttree.threads import run_jobs
from fasttree_kernels import gpu
from fasttree_kernels.records import Features, GrowthParams, Targets

RANDOM = np.random.default_rng(0)
N_ROWS = 7000
X = np.column_stack([RANDOM.normal(size=N_ROWS), np.arange(N_ROWS) % 3])
CRITERIA = [(SQUARED_ERROR, 0), (POISSON, 0), (GINI, 2), (GINI, 3), (ENTROPY, 3)]
CRITERIA += [(GINI, 300), (ENTROPY, 300)]
WEIGHTINGS = ["none", "drawn", "whole", "real"]


def grow_stump(bins, criterion, n_classes, weighting, shape):
    n_rows = len(bins.codes)
    y = np.arange(n_rows) % (n_classes or 5)
    if shape == "outputs":
        y, n_classes = np.column_stack([y, y + n_classes]), 2 * n_classes
    weights = {"whole": np.full(n_rows, 2.0), "real": RANDOM.random(n_rows)}.get(weighting)
    targets = Targets(y.astype(np.int32 if n_classes else float), n_classes, weights)
    params = GrowthParams(2, False, 1, 4, 1 + (weighting == "drawn"), 0.0, 0.0)
    features = Features(np.array([False, shape != "plain"]), np.zeros(2, np.int8))
    bootstrap = Bootstrap.over(n_rows, n_rows) if weighting == "drawn" else None
    grow_trees(
        GrowRequest(bins, targets, criterion, params, np.arange(1), bootstrap, features=features),
        "cuda",
    )


@pytest.fixture(scope="module")
def sources(make_emulator):
    """The kernels' sources over every choice that is made when compiling."""
    found = set()
    with make_emulator(shared_bytes=32_768, edit=lambda s: found.add(s) or s).in_use():
        for max_bins, n_rows in [(16, 600), (300, 600), (7000, 600), (16, 20), (300, 20)]:
            bins = bin_table(X, max_bins)[:n_rows].bins
            for task, weighting, shape in product(
                CRITERIA, WEIGHTINGS, ["plain", "levels", "outputs"]
            ):
                grow_stump(bins, *task, weighting, shape)
        for dtype, width, max_bins, levels in product(["f4", "f8"], [2, 200], [16, 300], [[], [0]]):
            rows = RANDOM.normal(size=(300, width)).astype(dtype)
            rows[:, 0] = np.arange(300) % 3
            settings = {"max_depth": 1, "max_bins": max_bins, "categorical_features": levels}
            model = DecisionTreeRegressor(backend="cuda", **settings)
            model.fit(rows, rows[:, 0]).predict(rows)
            model.apply(rows)
    return sorted(found)


def build(source, architecture):
    from cupy_backends.cuda.libs import nvrtc

    from fasttree_kernels.gpu.compiler.translate import COMPILE_OPTIONS

    program = nvrtc.createProgram(source, "kernel.cu", [], [])
    try:
        nvrtc.compileProgram(program, [*COMPILE_OPTIONS, f"-arch={architecture}"])
        assert nvrtc.getCUBIN(program)
        return nvrtc.getPTX(program).decode()
    except nvrtc.NVRTCError:
        pytest.fail(nvrtc.getProgramLog(program))
    finally:
        nvrtc.destroyProgram(program)


def test_the_variants_use_every_function(sources):
    names = [m.name for m in pkgutil.iter_modules(gpu.__path__)]
    modules = [import_module(f"{gpu.__name__}.{n}") for n in names if n != "compiler"]
    defined = {
        name
        for module in modules
        for name, function in inspect.getmembers(module, inspect.isfunction)
        if function.__module__ == module.__name__
    }
    assert defined - set(re.findall(r"(\w+)_\d+\(", "".join(sources))) == {"share_memory"}


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
def test_every_variant_compiles_without_fused_arithmetic(sources, architecture):
    listings = run_jobs(lambda source: build(source, architecture), sources, 4)
    assert any("div.rn.f64" in listing for listing in listings)
    for listing in listings:
        # The assembler may fuse a multiply or an add only if it has no rounding mode.
        assert not re.search(r"\b(fma|mad)\.(rn\.)?f64|\b(mul|add|sub)\.f64", listing)
