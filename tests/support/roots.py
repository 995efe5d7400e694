"""A tree's root on the CPU, for tests of one stage of growth."""

import numpy as np

from fasttree import bin_table
from fasttree.grow.cpu.context import CpuContext
from fasttree.grow.cpu.roots import empty_entries, init_roots
from fasttree.grow.cpu.worker import Worker
from fasttree.grow.request import GrowRequest
from fasttree_kernels.cpu.grow import stages
from fasttree_kernels.cpu.node.rows import NodeRows
from fasttree_kernels.records import GrowthParams, Targets


def stump_request(X, y, criterion, weights=None, min_samples_leaf=1, features=None):
    """A request for one split, among all features."""
    n_classes = int(y.max()) + 1 if criterion.is_classification else 0
    targets = Targets(y.astype(np.int32 if n_classes else np.float64), n_classes, weights)
    params = GrowthParams(X.shape[1], False, 1, 2 * min_samples_leaf, min_samples_leaf, 0.0, 0.0)
    categorical = None if features is None else np.flatnonzero(features.categorical)
    bins = bin_table(X, 255, categorical_features=categorical).bins
    return GrowRequest(bins, targets, criterion, params, np.array([7]), features=features)


class OpenRoot:
    """The root of a request's tree, with its row entries and scales."""

    def __init__(self, request):
        self.context = CpuContext(request, is_shard=True)
        self.worker = Worker(self.context)
        self.entries = empty_entries(self.context.n_rows)
        self.task = init_roots(self.context, request.seeds, self.entries)
        self.n_rows = int(self.task["stop"][0])
        assert stages.open_node(self.context.data, self.entries, self.task[0])

    def histogram(self):
        histogram = np.empty(self.context.sizes.n_words, np.int64)
        self.worker.build_histograms(self.entries, self.task, histogram)
        return histogram

    def search(self, histogram=None):
        """The best split, from a histogram of all features if one is given."""
        self.task["has_histogram"] = histogram is not None
        rows = NodeRows(self.task.reshape(()), self.entries, self.n_rows)
        return self.worker.search(rows, histogram, (0, self.context.params.max_features))
