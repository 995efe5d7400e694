"""Random data in a random form, under random settings, gives the reference's model.

`pytest tests/soundness/test_combinations.py --seeds 10000` tries more than the quick slice.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from agreement import LARGE_PATHS, LONE_SPLITS, SHARED_NODES, assert_agrees
from combinations import Dice, random_case
from explanations import assert_explains
from sparse_cases import assert_sparse_is_dense, random_sparse_case
from suited_cases import METHODS, suited_case

from fasttree.grow import cpu
from fasttree.grow.cpu.context import CpuContext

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
    dice = Dice([seed, 1])
    paths = [*LARGE_PATHS, LONE_SPLITS if seed % 2 else SHARED_NODES] if may_share else LARGE_PATHS
    with TemporaryDirectory() as folder:  # pytest is slow to number thousands of its own.
        model = assert_agrees(case, dice, paths, Path(folder), monkeypatch)
    if dice.chance(0.3):
        assert_explains(model, case, dice)


@pytest.mark.parametrize("method", METHODS)
def test_a_combination_that_takes_a_faster_method(method, seed, is_quick, monkeypatch):
    contexts = []

    def kept_context(request):
        contexts.append(CpuContext(request))
        return contexts[-1]

    monkeypatch.setattr(cpu, "CpuContext", kept_context)
    case = suited_case(method, seed, has_usual_kernels=is_quick)
    dice = Dice([seed, 1])
    with TemporaryDirectory() as folder:
        assert_agrees(case, dice, LARGE_PATHS, Path(folder), monkeypatch, METHODS[method])
    if is_quick:  # Among many seeds, a few have a root that cannot be split.
        assert any(context.count_paths()[method] for context in contexts)


def test_a_sparse_combination(seed, is_quick):
    case = random_sparse_case(seed, has_usual_kernels=is_quick)
    assert_sparse_is_dense(case, Dice(seed))
