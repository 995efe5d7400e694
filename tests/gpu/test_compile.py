"""NVRTC builds all the code of every kernel, with the CPU's arithmetic. No GPU is needed."""

import inspect
import pkgutil
import re
from dataclasses import replace
from importlib import import_module
from itertools import product

import numpy as np
import pytest
from emulator import Emulator

from fasttree import DecisionTreeRegressor, bin_table
from fasttree.bootstrap import Bootstrap
from fasttree.criteria import CRITERIA
from fasttree.grow import grow_trees
from fasttree.grow.request import GrowRequest
from fasttree.threads import run_jobs
from fasttree_kernels import gpu
from fasttree_kernels.records import Features, GrowthParams, Targets

RANDOM = np.random.default_rng(0)
N_ROWS = 7000
X = np.column_stack([RANDOM.normal(size=N_ROWS), np.arange(N_ROWS) % 3])
GPU_CRITERIA = [c for name, c in CRITERIA.items() if name == c.name and c.runs_on_gpu]
CLASS_COUNTS = [2, 3, 300]  # Class numbers take one byte up to 256.
WEIGHTINGS = ["none", "drawn", "integer", "float"]
FORMS = ["plain", "categorical", "outputs"]
# The kernels that must run for the host to reach all others. Without a search, roots become leaves.
STEERING_KERNELS = {
    "count_entries",
    "init_roots",
    "fill_entries",
    "measure_roots",
    "open_nodes",
    "make_children",
}


class SourceCollector(Emulator):
    """Notes every kernel's source, and builds only the kernels that steer a fit."""

    def __init__(self, sources):
        super().__init__(shared_bytes=32_768)
        self.sources = sources

    def compile(self, source, name):
        self.sources.add(source)
        if name in STEERING_KERNELS:
            return super().compile(source, name)
        return lambda launch, words: None

    def run(self, kernel, launch, *arguments):
        super().run(kernel, launch, *arguments)
        if kernel.__name__ == "close_windows":  # The host then divides windows once.
            arguments[2].n_divided[0] = 1


def grow_stump(bins, lossy_values, criterion, n_classes, weighting, form):
    n_rows = len(bins.codes)
    y = np.arange(n_rows) % (n_classes or 5)
    if form == "outputs":
        y = np.column_stack([y, y + n_classes])
        n_classes *= 2
    weights = {"integer": np.full(n_rows, 2.0), "float": RANDOM.random(n_rows)}.get(weighting)
    targets = Targets(y.astype(np.int32 if n_classes else float), n_classes, weights)
    min_samples_leaf = 2 if weighting == "drawn" else 1  # With 2, weight stats also count rows.
    params = GrowthParams(2, False, 1, 4, min_samples_leaf, 0.0, 0.0)
    features = Features(np.array([False, form != "plain"]), np.zeros(2, np.int8))
    bootstrap = Bootstrap.over(n_rows, n_rows) if weighting == "drawn" else None
    request = GrowRequest(bins, targets, criterion, params, np.arange(1), bootstrap)
    grow_trees(replace(request, features=features, lossy_values=lossy_values), "cuda")


def grow_every_variant():
    for max_bins, n_rows in [
        (16, 600),
        (300, 600),
        (7000, 600),
        (16, 20),
        (300, 20),
        (255, 600),
        (255, 20),
    ]:
        bins = bin_table(X, max_bins)[:n_rows].bins
        lossy_values = [X[:n_rows, 0], None] if max_bins == 255 else None
        for criterion, weighting, form in product(GPU_CRITERIA, WEIGHTINGS, FORMS):
            for n_classes in CLASS_COUNTS if criterion.is_classification else [0]:
                grow_stump(bins, lossy_values, criterion, n_classes, weighting, form)


def bin_and_predict_every_variant():
    choices = product(["f4", "f8"], [2, 200], [16, 300], [[], [0]])
    for dtype, width, max_bins, categorical in choices:
        rows = RANDOM.normal(size=(300, width)).astype(dtype)
        rows[:, 0] = np.arange(300) % 3
        settings = {"max_depth": 1, "max_bins": max_bins, "categorical_features": categorical}
        model = DecisionTreeRegressor(backend="cuda", **settings)
        model.fit(rows, rows[:, 0]).predict(rows)
        model.apply(rows)


@pytest.fixture(scope="module")
def sources(make_emulator):
    """The kernels' sources over every choice that is made when compiling."""
    collected = set()
    with SourceCollector(collected).in_use():
        grow_every_variant()
    with make_emulator(edit=lambda source: collected.add(source) or source).in_use():
        bin_and_predict_every_variant()
    return sorted(collected)


def functions_in(source):
    """A source's C functions, each with its kernel's name and without the numbers in names."""
    kernel = re.search(r"(\w+)\(const __grid_constant__", source)[1]
    unnumbered = re.sub(r"_\d+\(", "(", source)
    return {(kernel, function) for function in unnumbered.split("__device__")}


@pytest.fixture(scope="module")
def covering_sources(sources):
    """A few of the sources, which between them hold every form of every function of each kernel.

    Most variants differ from others only in how they combine those forms.
    """
    uncovered = {source: functions_in(source) for source in sources}
    chosen = []
    while uncovered:
        best = max(uncovered, key=lambda source: len(uncovered[source]))
        chosen.append(best)
        covered = uncovered[best]
        uncovered = {s: rest - covered for s, rest in uncovered.items() if rest - covered}
    return chosen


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
    names = [module.name for module in pkgutil.walk_packages(gpu.__path__, f"{gpu.__name__}.")]
    modules = [import_module(name) for name in names if ".compiler" not in name]
    defined = {
        name
        for module in modules
        for name, function in inspect.getmembers(module, inspect.isfunction)
        if function.__module__ == module.__name__
    }
    translated = set(re.findall(r"(\w+)_\d+\(", "".join(sources)))
    assert defined - translated == {"load_criterion"}


# No code depends on the architecture, so a part of it will do for the older one.
@pytest.mark.parametrize(("architecture", "step"), [("sm_80", 4), ("sm_90", 1)])
def test_all_code_compiles_without_fused_arithmetic(covering_sources, architecture, step):
    listings = run_jobs(lambda source: build(source, architecture), covering_sources[::step], 4)
    assert any("div.rn.f64" in listing for listing in listings)
    for listing in listings:
        # The assembler may fuse a multiply or an add only if it has no rounding mode.
        assert not re.search(r"\b(fma|mad)\.(rn\.)?f64|\b(mul|add|sub)\.f64", listing)
