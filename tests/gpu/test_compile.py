"""NVRTC builds every variant of every kernel, with the CPU's arithmetic. No GPU is needed."""

import inspect
import itertools
import pkgutil
import re
from importlib import import_module

import numpy as np
import pytest

from fasttree import RandomForestClassifier, RandomForestRegressor
from fasttree.threads import run_jobs
from fasttree_kernels import gpu


@pytest.fixture(scope="module")
def sources(make_emulator):
    """The kernels' sources over every choice that is made when compiling."""
    found = set()
    random = np.random.default_rng(0)
    X = random.normal(size=(7000, 2))
    tasks = [(None, 0), ("gini", 2), ("gini", 3), ("entropy", 3)]
    weightings = [
        {"weights": None, "bootstrap": False},
        {"weights": None, "bootstrap": True, "min_samples_leaf": 2},
        {"weights": np.full(len(X), 2.0), "bootstrap": False},
        {"weights": random.random(len(X)), "bootstrap": False},
    ]
    with make_emulator(shared_bytes=32_768, edit=lambda s: found.add(s) or s).in_use():
        for (criterion, n_classes), weighting, max_bins in itertools.product(
            tasks, weightings, [16, 300, 7000]
        ):
            settings = {"max_depth": 1, "max_bins": max_bins, "backend": "cuda", **weighting}
            weights = settings.pop("weights")
            if criterion:
                model = RandomForestClassifier(1, criterion=criterion, **settings)
            else:
                model = RandomForestRegressor(1, **settings)
            for n_rows in (20, len(X)):
                y = np.arange(n_rows) % (n_classes or 5)
                model.fit(X[:n_rows], y, None if weights is None else weights[:n_rows])
        for dtype, width, max_bins in itertools.product(["f4", "f8"], [1, 200], [16, 300]):
            rows = random.normal(size=(300, width)).astype(dtype)
            model = RandomForestRegressor(1, max_depth=1, max_bins=max_bins, backend="cuda")
            model.fit(rows, rows[:, 0]).predict(rows)
            model.apply(rows)
    return sorted(found)


def build(source, architecture):
    from cupy_backends.cuda.libs import nvrtc

    from fasttree_kernels.gpu.translate import COMPILE_OPTIONS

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
    modules = [
        import_module(f"{gpu.__name__}.{n}") for n in names if n not in ("language", "translate")
    ]
    defined = {
        name
        for module in modules
        for name, function in inspect.getmembers(module, inspect.isfunction)
        if function.__module__ == module.__name__
    }
    assert defined <= set(re.findall(r"(\w+)_\d+\(", "".join(sources)))


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
def test_every_variant_compiles_without_fused_arithmetic(sources, architecture):
    listings = run_jobs(lambda source: build(source, architecture), sources, 4)
    assert any("div.rn.f64" in listing for listing in listings)
    for listing in listings:
        # The assembler may fuse a multiply or an add only if it has no rounding mode.
        assert not re.search(r"\b(fma|mad)\.(rn\.)?f64|\b(mul|add|sub)\.f64", listing)
