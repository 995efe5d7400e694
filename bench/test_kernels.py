"""The CPU growth kernels, one at a time and on one thread."""

import numpy as np
import pytest

from bench.data import Generated
from fasttree import bin_table
from fasttree.criteria import ENTROPY, GINI, SQUARED_ERROR
from fasttree.grow.bootstrap import Bootstrap
from fasttree.grow.cpu.context import CpuContext
from fasttree.grow.cpu.worker import Worker
from fasttree.grow.request import GrowRequest
from fasttree_kernels.cpu.compiler.simd import TILE
from fasttree_kernels.cpu.grow import stages, state
from fasttree_kernels.cpu.grow.partition import transpose
from fasttree_kernels.records import MAX_ROWS, GrowthParams, Targets

N_ROWS = 1_000_000
TASKS = {
    "regression": (SQUARED_ERROR, 0),
    "2 classes": (GINI, 2),
    "100 classes": (GINI, 100),
    "entropy": (ENTROPY, 2),
}


class Root:
    """A fully grown tree's first node, ready for any stage."""

    def __init__(self, plan):
        self.context = context = CpuContext(plan)
        self.worker = Worker(context)
        self.work = self.worker.work
        self.histogram = np.empty_like(self.work.histogram)
        self.items, self.spare = context.empty_items(), context.empty_items()
        self.task = context.plant(0, self.items, 1)
        self.split = np.empty(1, state.SPLIT)
        inputs = (context.criterion.n_classes, context.data)
        assert stages.open_node(*inputs, context.params, self.items, self.task[0])

    def first_rows(self, n_rows):
        """A node of the root's first rows, in its frame."""
        task = self.task.copy()
        task["stop"] = task["weight"] = min(n_rows, self.context.n_rows)
        return task

    def build_histogram(self, items, task):
        context = self.context
        if not context.n_kept:
            pytest.skip("with so few rows, no buffer has room for a histogram of all features")
        inputs = (context.criterion, context.data, self.work, items, task, context.n_planes)
        stages.build_histograms(*inputs, self.histogram)

    def search(self, task):
        context, share = self.context, (0, self.context.params.max_features)
        self.worker.fresh_work()
        inputs = (context.criterion, context.data, context.params, self.work, self.items, task[0])
        stages.search_node(*inputs, context.n_planes, self.histogram, share, self.split[0])
        return self.split["score"][0]


@pytest.fixture(scope="module", params=TASKS)
def plan(request, load):
    criterion, n_classes = TASKS[request.param]
    X, y, _, _ = load(Generated(N_ROWS, n_classes)).split()
    targets = Targets(y.astype(np.int32 if n_classes else np.float64), n_classes, None)
    params = GrowthParams(X.shape[1], False, MAX_ROWS, 2, 1, 0.0, 0.0)
    return GrowRequest(bin_table(X).bins, targets, criterion, params, np.zeros(1, np.int64))


@pytest.fixture
def root(plan):
    return Root(plan)


@pytest.mark.benchmark(group="transpose")
def test_transpose(warm_benchmark, load):
    codes = bin_table(load(Generated(N_ROWS)).split()[0]).bins.codes
    tiles, columns = np.empty(256 * TILE, codes.dtype), np.empty(codes.size, codes.dtype)
    warm_benchmark(lambda: transpose(codes, 0, len(codes), tiles, columns))
    assert np.array_equal(columns, codes.T.ravel())


@pytest.mark.benchmark(group="bootstrap")
def test_bootstrap(warm_benchmark):
    bootstrap = Bootstrap.over(N_ROWS, N_ROWS)
    assert warm_benchmark(lambda: bootstrap.row_draws(0)).sum() == N_ROWS


@pytest.mark.benchmark(group="histogram")
@pytest.mark.parametrize("row_step", [1, 16])
def test_histogram(warm_benchmark, root, row_step):
    rows = root.items.reshape(-1, 2)[: root.context.n_rows : row_step]
    root.spare[: rows.size] = rows.ravel()
    warm_benchmark(lambda: root.build_histogram(root.spare, root.first_rows(len(rows))))
    assert root.histogram[: root.context.most_slots].any()


@pytest.mark.benchmark(group="scan")
def test_scan(benchmark, root):
    root.build_histogram(root.items, root.task)
    root.task["has_histogram"] = 1
    assert root.search(root.task) > -np.inf
    benchmark(root.search, root.task)


@pytest.mark.benchmark(group="search")
@pytest.mark.parametrize("n_rows", [16, 64, 1024])
def test_search_without_a_kept_histogram(benchmark, root, n_rows):
    task = root.first_rows(n_rows)
    assert root.search(task) > -np.inf
    benchmark(root.search, task)


@pytest.mark.benchmark(group="partition")
def test_partition(warm_benchmark, root):
    root.search(root.task)
    pieces = np.zeros(1, stages.PIECE)
    pieces["stop"] = root.context.n_rows
    inputs = (root.context.data, root.split, root.work.sets[None], pieces)
    warm_benchmark(lambda: stages.separate_pieces(*inputs, root.items, root.spare))
    assert pieces["n_left"] == root.split["left_weight"]


@pytest.mark.benchmark(group="subtree")
@pytest.mark.parametrize("n_rows", [8, 128, 4096])
def test_subtrees(warm_benchmark, root, n_rows):
    """The same rows as many small subtrees or a few large ones."""
    n_roots = max(1, min(16_384, root.context.n_rows) // n_rows)
    roots = root.first_rows(n_rows).repeat(n_roots)
    roots["start"] += n_rows * np.arange(n_roots)
    roots["stop"] += roots["start"]
    trees = warm_benchmark(lambda: root.worker.grow_subtrees(roots, root.items, root.spare))
    assert trees.leaf_weights.sum() == roots["stop"][-1]
