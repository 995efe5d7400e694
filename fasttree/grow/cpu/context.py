"""What one fit's threads share: its input as the kernels take it, and the sizes of histograms."""

import functools

import numpy as np

from fasttree.arrays import as_kernel_array
from fasttree.criteria import ABSOLUTE_ERROR, ENTROPY, POISSON
from fasttree.grow.request import GrowRequest
from fasttree.threads import even_ranges, run_jobs
from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.simd import TILE
from fasttree_kernels.cpu.grow import state
from fasttree_kernels.cpu.grow.bootstrap import count_draws
from fasttree_kernels.cpu.grow.partition import transpose
from fasttree_kernels.cpu.grow.rows import fill_items, plant_trees
from fasttree_kernels.cpu.split.ranks import CODES_PER_VECTOR
from fasttree_kernels.cpu.split.scan import FEW_CLASSES
from fasttree_kernels.cpu.split.sorted_gini import CLASS_BITS
from fasttree_kernels.cpu.split.tiny import TINY_ROWS, TINY_SLOTS
from fasttree_kernels.formulas import BLOCK_ROWS
from fasttree_kernels.records import MAX_ROWS

HISTOGRAM_BYTES = 1 << 26  # What one thread may keep.
MOST_CELLS_PER_CALL = 200_000_000  # Ctrl-C is seen between calls.
_ALL_THREADS_BYTES = 1 << 32  # Fewer threads work if their histograms would pass this.
_BATCH_SLOTS = 8192  # A batch's histogram stays in the second-level cache.
_BATCH_BYTES = 1 << 22
_LEAST_SHARED_CELLS = 200_000
_LEAST_ROWS_PER_THREAD = 1 << 15
_CACHED_BYTES = 1 << 21  # Smaller bins are quick to read in any order.
_SPARE_BYTES = 1 << 26  # What one or two trees may spend on a copy of the bins.
_TRANSPOSED_ROWS = 256
_MOST_WALKED_ROWS = 1 << 18


def _criterion(request: GrowRequest, float_weights: bool) -> state.Criterion:
    n_classes = request.targets.n_classes
    if request.criterion == ENTROPY:
        return state.Entropy(n_classes)
    if request.criterion == ABSOLUTE_ERROR:
        return state.Medians(0)
    if n_classes > 2 or request.n_outputs > 1 or request.criterion == POISSON:
        return state.Gini(n_classes) if n_classes else state.Outputs(0)
    if n_classes and not float_weights and not request.count_bits():
        return state.Packed(n_classes)
    return state.Pairs(n_classes)


def _columns(request: GrowRequest) -> np.ndarray:
    """A column-major copy of the bins, or an empty array where it would not repay its cost."""
    codes = request.bins.codes
    n_trees = len(request.seeds)
    # The copy costs about as much as it saves in a few levels, and more with longer rows.
    is_repaid = n_trees * min(request.params.max_depth, 16) > 4 + codes[0].nbytes // 16
    has_room = codes.nbytes <= (request.spare_bytes if n_trees > 2 else _SPARE_BYTES)
    if codes.nbytes < _CACHED_BYTES or not is_repaid or not has_room:
        return np.empty(0, codes.dtype)
    return transposed(codes, request.n_threads)


def transposed(codes: np.ndarray, n_threads: int) -> np.ndarray:
    """The bins by column, flat."""
    columns = np.empty(codes.size, codes.dtype)

    def copy(rows: tuple[int, int]) -> None:
        transpose(codes, *rows, np.empty(TILE * _TRANSPOSED_ROWS, codes.dtype), columns)

    ranges = even_ranges(len(codes), 4 * n_threads, 1 + 2**21 // codes.shape[1])
    run_jobs(copy, ranges, n_threads)
    return columns


def _kinds(request: GrowRequest) -> np.ndarray | None:
    if request.features is None:
        return None
    kinds = np.where(request.features.categorical, state.LEVELS, request.features.directions)
    return kinds.astype(np.int8) if kinds.any() else None


def _tiny_rows(request: GrowRequest, kinds: np.ndarray | None) -> int:
    """Each further row doubles a tiny node's subsets, a cost that its features share."""
    if request.params.random_thresholds or request.criterion == ABSOLUTE_ERROR or kinds is not None:
        return 0
    return min(TINY_ROWS, 4 + request.params.max_features.bit_length())


def new_roots(seeds: np.ndarray, whole_weight: int) -> np.ndarray:
    """(n_trees,) TASK, without rows or a frame."""
    roots = np.zeros(len(seeds), state.TASK)
    roots["weight"] = whole_weight
    roots["lower"] = -np.inf
    roots["upper"] = np.inf
    with np.errstate(over="ignore"):
        roots["key"] = formulas.root_key(seeds)
    return roots


class CpuContext:
    """With `whole_histograms`, a histogram has room for every feature, however few the rows."""

    def __init__(self, request: GrowRequest, whole_histograms: bool = False) -> None:
        self.request = request
        self.params = request.params
        self.float_weights = request.has_float_weights()
        self.criterion = _criterion(request, self.float_weights)
        codes, edges = request.bins
        self.n_rows, self.n_features = codes.shape
        values, n_classes, weights = request.targets
        self.has_medians = isinstance(self.criterion, state.Medians)
        kinds = _kinds(request)
        has_sums = isinstance(self.criterion, state.Outputs | state.Medians)
        has_planes = has_sums or isinstance(self.criterion, state.Gini | state.Entropy)
        self.n_planes = (n_classes or 1 + request.n_outputs) if has_planes else 1
        self.n_lanes = 2 if isinstance(self.criterion, state.Pairs) else self.n_planes

        slots = (edges.starts[1:] - edges.starts[:-1] + edges.missing + 3) & -4
        places = np.zeros(self.n_features + 1, np.int64)
        slots.cumsum(out=places[1:])
        all_slots = int(places[-1])
        self.most_slots = int(slots.max())
        self.n_kept = min(HISTOGRAM_BYTES // (8 * self.n_lanes * all_slots), state.STACK_SIZE)
        adds_per_row = self.n_features * (self.n_planes if has_sums else request.n_outputs)
        keep_rows = max(self.most_slots // 4, all_slots * self.n_planes // (2 * adds_per_row), 32)
        # Medians spend their time on rows, not on histograms.
        keeps = 2 * request.params.max_features > self.n_features and not self.has_medians
        if not keeps or self.n_kept < 2 or keep_rows > self.n_rows:
            self.n_kept = 0
            keep_rows = MAX_ROWS + 1
        batch_slots = min(all_slots, _BATCH_SLOTS, 1 + _BATCH_BYTES // (8 * self.n_lanes))
        kept_slots = all_slots if self.n_kept or whole_histograms else 0
        plane = max(batch_slots + self.most_slots, kept_slots, TINY_SLOTS)
        self.level_slots = 0 if kinds is None else int(slots[kinds == state.LEVELS].max(initial=0))
        sorted_place = plane + -plane % 4
        plane = sorted_place + self.level_slots + CODES_PER_VECTOR
        plane = (plane + 15) // 16 * 16 + 8  # An odd number of cache lines spreads the planes.
        self.histogram_length = plane * self.n_lanes
        self.n_threads = max(
            1, min(request.n_threads, _ALL_THREADS_BYTES // (8 * self.histogram_length))
        )

        # Items carry the first output, and the others are looked up by row.
        self.first_targets = values if request.n_outputs == 1 else values[:, 0].copy()
        targets = None
        n_first_classes = 1
        if has_sums or request.n_outputs > 1:
            targets = values.astype(np.float64, copy=False).reshape(-1)
            n_first_classes += int(self.first_targets.max()) if n_classes else 0
        if weights is None or not self.float_weights:
            weights = np.empty(0)
        self.data = state.Data(
            codes.reshape(-1),
            np.empty(0, codes.dtype) if whole_histograms else _columns(request),
            *edges,
            as_kernel_array(weights),
            places.astype(np.uint32),
            self.n_rows,
            request.count_bits(),
            plane,
            batch_slots,
            keep_rows,
            _tiny_rows(request, kinds),
            targets,
            kinds,
            request.n_outputs,
            n_first_classes,
            request.criterion == POISSON,
            sorted_place,
        )

    @functools.cached_property
    def whole_weights(self) -> np.ndarray:
        """(n_rows,) uint32, the weights that items carry without a bootstrap; empty if all 1."""
        weights = self.request.targets.weights
        if weights is None:
            return np.empty(0, np.uint32)
        return (weights > 0 if self.float_weights else weights).astype(np.uint32)

    @functools.cached_property
    def _whole_total(self) -> int:
        if self.request.bootstrap:
            return self.request.bootstrap.n_draws
        return int(self.whole_weights.sum(dtype=np.int64)) or self.n_rows

    def is_worth_sharing(self) -> bool:
        """Whether one tree is enough work for several threads."""
        return self.n_rows * self.params.max_features >= _LEAST_SHARED_CELLS

    def most_rows_per_call(self) -> int:
        return MOST_CELLS_PER_CALL // (self.params.max_features * self.data.n_outputs) + 1

    def most_walked_rows(self) -> int:
        """0 unless this is Gini on many classes, which plain features split by whole weights."""
        data = self.data
        n_classes = self.criterion.n_classes
        is_plain = data.kinds is None and data.targets is None and not self.params.random_thresholds
        is_gini = isinstance(self.criterion, state.Gini) and not self.float_weights
        suits = is_plain and is_gini and FEW_CLASSES < n_classes <= 1 << CLASS_BITS
        return min(self.n_rows, _MOST_WALKED_ROWS) if suits else 0

    def empty_items(self) -> np.ndarray:
        return np.empty(2 * (self.n_rows + state.LOOK_AHEAD), np.int64)

    def plant_trees(self, seeds: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Fill `items` with several trees' rows, and return their roots as TASK."""
        bootstrap = self.request.bootstrap
        roots = new_roots(seeds, self._whole_total)
        block_draws = np.empty((0, 0), np.int64)
        running = np.empty(0)
        draws = self.whole_weights
        if bootstrap:
            block_draws = np.array([bootstrap.block_draws(seed) for seed in seeds])
            running = bootstrap.running
            draws = np.empty(self.n_rows, np.uint32)
        plant_trees(seeds, block_draws, running, self.first_targets, draws, items, roots)
        return roots

    def plant(self, seed: int, items: np.ndarray, n_threads: int) -> np.ndarray:
        """Fill `items` with one tree's rows on several threads; return its root as (1,) TASK."""
        bootstrap = self.request.bootstrap
        draws = self.whole_weights
        blocks = even_ranges(
            -(-self.n_rows // BLOCK_ROWS), n_threads, _LEAST_ROWS_PER_THREAD // BLOCK_ROWS
        )
        ranges = [(a * BLOCK_ROWS, min(b * BLOCK_ROWS, self.n_rows)) for a, b in blocks]
        if bootstrap:
            draws = np.empty(self.n_rows, np.uint32)
            block_draws = bootstrap.block_draws(seed)

        def count_items(rows: tuple[int, int]) -> int:
            start, stop = rows
            if bootstrap:
                count_draws(seed, block_draws, bootstrap.running[start:], start, draws[start:stop])
            return int(np.count_nonzero(draws[start:stop])) if len(draws) else stop - start

        counts = run_jobs(count_items, ranges, n_threads)
        targets = self.first_targets
        run_jobs(
            lambda at: fill_items(targets, draws, *ranges[at], items, sum(counts[:at])),
            range(len(ranges)),
            n_threads,
        )
        root = new_roots(np.array([seed]), self._whole_total)
        root["stop"] = sum(counts)
        return root
