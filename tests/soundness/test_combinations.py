"""Random data in a random form, under random settings, gives the reference's model.

`pytest tests/soundness/test_combinations.py --seeds 10000` tries more than the quick slice.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from agreement import LARGE_PATHS, LONE_SPLITS, SHARED_NODES, assert_agrees
from combinations import Dice, random_case
from sparse_cases import assert_sparse_is_dense, random_sparse_case

pytestmark = pytest.mark.filterwarnings(
    "error",
    "ignore:.* never out of bag",
    "ignore::sklearn.exceptions.UndefinedMetricWarning",
    "ignore:No category in column",
    "ignore:Cannot cache compiled function",  # With NUMBA_OPT=0.
)


def test_a_combination(seed, is_quick, monkeypatch):
    """The quick seeds keep to variants of the kernels that other tests compile too."""
    case = random_case(seed, wide_bins=not is_quick)
    if is_quick and case.model.criterion in ("entropy", "log_loss") and case.y.ndim > 1:
        case.model.criterion = "gini"
    is_plain = case.model.criterion not in ("entropy", "log_loss")
    may_share = len(case.y) <= 255 and (is_plain or not is_quick)
    paths = [*LARGE_PATHS, LONE_SPLITS if seed % 2 else SHARED_NODES] if may_share else LARGE_PATHS
    with TemporaryDirectory() as folder:  # pytest is slow to number thousands of its own.
        assert_agrees(case, Dice([seed, 1]), paths, Path(folder), monkeypatch)


def test_a_sparse_combination(seed, is_quick):
    case = random_sparse_case(seed, has_usual_kernels=is_quick)
    assert_sparse_is_dense(case, Dice(seed))
