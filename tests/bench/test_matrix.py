import numpy as np
import pytest

import fasttree
from bench.matrix.cells import BASE, CELLS
from bench.matrix.forms import DTYPES, FORMS
from bench.matrix.leads import find_leads, tabulate
from bench.matrix.tables import Chain
from bench.worker import STOPPED


def test_names_identify_cells():
    assert len({cell.name for cell in CELLS}) == len(CELLS)


def test_leads_are_against_the_fastest_peer_and_worst_first():
    def took(seconds):
        return {"seconds": seconds, "error": 0.25}

    outcomes = {
        "won": {"fasttree": took(1), "YDF": took(9), "XGBoost": took(4), "intelex": STOPPED},
        "outlasted": {"fasttree": took(2), "YDF": STOPPED},
        "lost": {"fasttree": took(2), "YDF": took(3)},
        "failed": {"fasttree": "ValueError", "YDF": took(3)},
        "unmatched": {"fasttree": took(1), "YDF": "not installed"},
    }
    leads = find_leads([BASE.but(name) for name in outcomes], outcomes)
    assert tabulate(leads).splitlines()[2:] == [
        "| lost | 2 s | YDF | 3 s | **1.5x (misses 2x)** | 0.25 | 0.25 |",
        "| won | 1 s | XGBoost | 4 s | 4x (target 2x) | 0.25 | 0.25 |",
        "| outlasted | 2 s | all stopped | over 60 s | over 30x (target 2x) | 0.25 |  |",
    ]


@pytest.mark.parametrize("dtype", DTYPES)
def test_arrays_have_their_type_and_order(dtype):
    X = BASE.data.load(0.001).X
    by_row, by_column = (FORMS[f"{dtype}, {order} order"](X) for order in ("C", "Fortran"))
    assert by_row.dtype == by_column.dtype == dtype
    assert by_row.flags.c_contiguous and by_column.flags.f_contiguous
    np.testing.assert_array_equal(by_row, by_column)


def test_the_chain_is_one():
    X, y, _, _ = Chain(12_000, 30, 3).load().split()
    tree = fasttree.DecisionTreeClassifier().fit(X, y)
    assert (tree.get_depth(), tree.get_n_leaves()) == (29, 30)
