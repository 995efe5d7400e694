"""Everything that a back end needs to grow trees."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fasttree.binning.values import PureBins
from fasttree.bootstrap import Bootstrap
from fasttree.criteria import Criterion
from fasttree.device import is_on_device, to_host
from fasttree.sampler import Sampler
from fasttree_kernels import formulas
from fasttree_kernels.records import Bins, Features, GrowthParams, LossyValues, SparseBins, Targets


def _ignore_progress(n_trees: int) -> None:
    pass


class WeightFormat(NamedTuple):
    """How weights enter histograms: see `GrowRequest.has_float_weights` and `count_bits`."""

    is_float: bool
    count_bits: int


class CpuTuning(NamedTuple):
    """The sizes at which the CPU changes its method. None of them changes the trees.

    Tests lower them to send small tables down the paths of large ones. A cell is one feature of
    one row.

    Attributes
    ----------
    histogram_bytes : int
        What one thread may spend on kept histograms.
    tally_line_cost : int
        What emptying a line of a tally costs, in quarters of a cycle. It sets which nodes use one.
    min_merged_rows : int
        A smaller table is not searched for repeated rows.
    min_cut_bit_rows : int
        A smaller table does not get a bit for each cut.
    max_mean_cuts : float or None
        Nor does one whose features have more cuts. None leaves that to the processor's vectors.
    min_column_copy_bytes : int
        Smaller bins are quick to read in any order, and get no column-major copy.
    max_cells_per_call : int
        Ctrl-C is seen between calls of the kernels.
    min_shared_cells : int
        A smaller tree is not shared among threads.
    min_subtree_cells : int
        A subtree of less work goes to one thread. Sharing one more depth takes as long.
    min_cells_per_job, min_rows_per_job : int
        A thread's share of a histogram and of a partition. Less would mostly wait for the GIL.
    min_shared_histogram_words : int
        One thread scans a shorter histogram sooner than others could start.
    max_spare_rows : int
        A shared tree of more rows is partitioned in halves, to save memory.
    max_presorted_rows : int
        A subtree of up to so many rows may be grown from presorted rows. More than 64 never are.
    """

    histogram_bytes: int = 1 << 26
    tally_line_cost: int = 600
    min_merged_rows: int = 4000
    min_cut_bit_rows: int = 1000
    max_mean_cuts: float | None = None
    min_column_copy_bytes: int = 1 << 21
    max_cells_per_call: int = 200_000_000
    min_shared_cells: int = 200_000
    min_subtree_cells: int = 16_000_000
    min_cells_per_job: int = 1_000_000
    min_rows_per_job: int = 1 << 17
    min_shared_histogram_words: int = 100_000
    max_spare_rows: int = 1 << 21
    max_presorted_rows: int = 64


_DEFAULT_CPU_TUNING = CpuTuning()


@dataclass(frozen=True)
class GrowRequest:
    """Validated input for one tree per seed.

    Attributes
    ----------
    bins : Bins or SparseBins
        Only the CPU takes sparse bins. They hold their own values.
    targets : Targets
        The codes and the target values may be in GPU memory.
    criterion : Criterion
    params : GrowthParams
    seeds : ndarray of shape (n_trees,)
    bootstrap : Bootstrap or None
        With one, a tree's weights are its draws, and `targets.weights` is None.
    sampler : Sampler or None
        In place of a bootstrap, if it `has_small_counts`. Only the CPU takes one.
    n_threads : int
    on_progress : callable
        It is told, from any thread, how many more trees have been finished.
    features : Features or None
        None if no feature is categorical or monotonic.
    lossy_values : LossyValues or None
        None if the bins are all that is known. The vectors may be in GPU memory.
    pure_bins : PureBins or None
        What requests on the same bins and values share.
    weight_format : WeightFormat or None
        That of the whole table, if these rows are only a part.
    spare_bytes : float
        The memory that may be spent on speed alone.
    cpu_tuning : CpuTuning
    """

    bins: Bins | SparseBins
    targets: Targets
    criterion: Criterion
    params: GrowthParams
    seeds: np.ndarray
    bootstrap: Bootstrap | None = None
    sampler: Sampler | None = None
    n_threads: int = 1
    on_progress: Callable[[int], None] = _ignore_progress
    features: Features | None = None
    lossy_values: LossyValues | None = None
    pure_bins: PureBins | None = None
    weight_format: WeightFormat | None = None
    spare_bytes: float = math.inf
    cpu_tuning: CpuTuning = _DEFAULT_CPU_TUNING

    def on_host(self) -> "GrowRequest":
        """The same request, with no array in GPU memory."""
        codes = self.bins.codes
        values = self.targets.values
        if not (is_on_device(codes) or is_on_device(values)):
            return self
        return replace(
            self,
            bins=self.bins._replace(codes=to_host(codes)),
            targets=self.targets._replace(values=to_host(values)),
            lossy_values=self.lossy_values and list(map(to_host, self.lossy_values)),
        )

    @property
    def dense_bins(self) -> Bins:
        assert isinstance(self.bins, Bins)
        return self.bins

    @property
    def n_depths(self) -> int:
        """About how many passes over the rows all the trees make, to repay a table built once."""
        return len(self.seeds) * min(self.params.max_depth, 16)

    @property
    def n_outputs(self) -> int:
        values = self.targets.values
        return 1 if values.ndim == 1 else values.shape[1]

    def feature_constraints(self) -> Features:
        """`features`, with arrays of zeros in place of None."""
        n_features = self.bins.shape[1]
        return self.features or Features(np.zeros(n_features, bool), np.zeros(n_features, np.int8))

    def has_float_weights(self) -> bool:
        """Whether the weights need a scale, or are integers that are used as they are."""
        if self.weight_format:
            return self.weight_format.is_float
        weights = self.targets.weights
        if weights is None:
            return False
        return bool(
            weights.sum() >= formulas.INTEGER_WEIGHT_LIMIT or (weights != weights.round()).any()
        )

    def count_bits(self) -> int:
        """The low bits of a weight stat that count rows; 0 where the weight can stand in."""
        if self.weight_format:
            return self.weight_format.count_bits
        unweighted = self.targets.weights is None and not (self.bootstrap or self.sampler)
        if unweighted or self.params.min_samples_leaf == 1:
            return 0
        return len(self.targets.values).bit_length()
