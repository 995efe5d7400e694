"""What the tests of growth on the GPU share."""

import numpy as np
from emulator import Emulator
from grow_requests import assert_same_trees

from fasttree import bin_table
from fasttree.criteria import GINI, SQUARED_ERROR
from fasttree.grow import grow_trees
from fasttree.grow.request import GrowRequest
from fasttree_kernels.records import GrowthParams, Targets

EXTRAS = ["levels", "outputs", "monotonic", "poisson"]


def check(request):
    """The GPU's trees, which must be the reference's."""
    trees = grow_trees(request, "cuda")
    assert_same_trees(trees, grow_trees(request, "reference"), request)
    return trees


def seeds(device, part, n_emulated):
    """A GPU runs the emulator's problems and many more."""
    return range(1000 * part, 1000 * part + n_emulated * (1 if isinstance(device, Emulator) else 4))


def make_request(X, y, n_classes, max_features=None, max_depth=99, max_bins="auto"):
    criterion = GINI if n_classes else SQUARED_ERROR
    params = GrowthParams(max_features or X.shape[1], False, max_depth, 2, 1, 0.0, 0.0)
    targets = Targets(y.astype(np.int32 if n_classes else np.float64), n_classes, None)
    return GrowRequest(bin_table(X, max_bins).bins, targets, criterion, params, np.array([7]))
