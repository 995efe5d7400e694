"""The CPU growth kernels, one at a time and on one thread."""

import numpy as np
import pytest

from bench.data import Generated
from fasttree import bin_table
from fasttree.bootstrap import Bootstrap
from fasttree.criteria import ENTROPY, GINI, SQUARED_ERROR
from fasttree.grow.cpu.context import CpuContext
from fasttree.grow.cpu.depthwise import stack_splits
from fasttree.grow.cpu.roots import empty_entries, init_roots
from fasttree.grow.cpu.worker import Worker
from fasttree.grow.request import GrowRequest
from fasttree_kernels.cpu.compiler.simd import TILE
from fasttree_kernels.cpu.grow import stages
from fasttree_kernels.cpu.node.bins import transpose
from fasttree_kernels.cpu.node.records import PIECE
from fasttree_kernels.cpu.node.rows import NodeRows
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

    def __init__(self, grow_request):
        self.context = CpuContext(grow_request)
        self.worker = Worker(self.context)
        self.histogram = np.empty_like(self.worker.scratch.batch.histogram)
        self.entries = empty_entries(self.context.n_rows)
        self.spare_entries = empty_entries(self.context.n_rows)
        self.task = init_roots(self.context, grow_request.seeds, self.entries)
        assert stages.open_node(self.context.data, self.entries, self.task[0])

    def first_rows(self, n_rows):
        """A node of the root's first rows, on its scales."""
        task = self.task.copy()
        task["stop"] = task["weight"] = min(n_rows, self.context.n_rows)
        return task

    def build_histogram(self, entries, task):
        if not self.context.sizes.n_kept:
            pytest.skip("with so few rows, no buffer has room for a histogram of all features")
        self.worker.build_histograms(entries, task, self.histogram)

    def search(self, task):
        rows = NodeRows(task.reshape(()), self.entries, int(task["stop"][0]))
        return self.worker.search(rows, self.histogram, (0, self.context.params.max_features))

    def partition(self, split):
        """Write the root's rows, partitioned, to the spare entries. Returns how many go left."""
        pieces = np.zeros(1, PIECE)
        pieces["stop"] = self.context.n_rows
        bins = self.context.data.bins
        records, level_sides = stack_splits([split])
        stages.partition_pieces(
            bins, records, level_sides, pieces, self.entries, self.spare_entries
        )
        return pieces["n_left"][0]

    def copy_entries(self):
        """The least that a partition must do."""
        np.copyto(self.spare_entries.view(np.int64), self.entries.view(np.int64))


@pytest.fixture(scope="module", params=TASKS)
def grow_request(request, load):
    criterion, n_classes = TASKS[request.param]
    X, y, _, _ = load(Generated(N_ROWS, n_classes)).split()
    targets = Targets(y.astype(np.int32 if n_classes else np.float64), n_classes, None)
    params = GrowthParams(X.shape[1], False, MAX_ROWS, 2, 1, 0.0, 0.0)
    return GrowRequest(bin_table(X).bins, targets, criterion, params, np.zeros(1, np.int64))


@pytest.fixture
def root(grow_request):
    return Root(grow_request)


@pytest.mark.benchmark(group="transpose")
def test_transpose(warm_benchmark, load):
    codes = bin_table(load(Generated(N_ROWS)).split()[0]).bins.codes
    tiles = np.empty(256 * TILE, codes.dtype)
    columns = np.empty(codes.size, codes.dtype)
    warm_benchmark(lambda: transpose(codes, 0, len(codes), tiles, columns))
    assert np.array_equal(columns, codes.T.ravel())


@pytest.mark.benchmark(group="bootstrap")
def test_bootstrap(warm_benchmark):
    bootstrap = Bootstrap.over(N_ROWS, N_ROWS)
    assert warm_benchmark(lambda: bootstrap.row_draws(0)).sum() == N_ROWS


@pytest.mark.benchmark(group="histogram")
@pytest.mark.parametrize("row_step", [1, 16])
def test_histogram(warm_benchmark, root, row_step):
    entries = root.entries[: root.context.n_rows : row_step]
    root.spare_entries[: len(entries)] = entries
    warm_benchmark(lambda: root.build_histogram(root.spare_entries, root.first_rows(len(entries))))
    assert root.histogram[: root.context.slots.max_slots].any()


@pytest.mark.benchmark(group="scan")
def test_scan(benchmark, root):
    root.build_histogram(root.entries, root.task)
    root.task["has_histogram"] = True
    assert root.search(root.task).score > -np.inf
    benchmark(root.search, root.task)


@pytest.mark.benchmark(group="search")
@pytest.mark.parametrize("n_rows", [16, 64, 1024])
def test_search_without_a_kept_histogram(benchmark, root, n_rows):
    task = root.first_rows(n_rows)
    assert root.search(task).score > -np.inf
    benchmark(root.search, task)


@pytest.mark.benchmark(group="partition")
def test_partition(warm_benchmark, root):
    split = root.search(root.task)
    assert warm_benchmark(lambda: root.partition(split)) == split.record["left_weight"]


@pytest.mark.benchmark(group="subtree")
@pytest.mark.parametrize("n_rows", [8, 128, 4096])
def test_subtrees(warm_benchmark, root, n_rows):
    """The same rows as many small subtrees or a few large ones."""
    n_roots = max(1, min(16_384, root.context.n_rows) // n_rows)
    roots = root.first_rows(n_rows).repeat(n_roots)
    roots["start"] += n_rows * np.arange(n_roots)
    roots["stop"] += roots["start"]
    trees = warm_benchmark(
        lambda: root.worker.grow_subtrees(roots, root.entries, root.spare_entries)
    )
    assert trees.leaf_weights.sum() == roots["stop"][-1]
