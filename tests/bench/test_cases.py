import subprocess
import sys

import numpy as np
import pytest

import fasttree
from bench.cases import SUITES
from bench.data import DTYPES, FORMS, Chain, Generated
from bench.measures.gpu import SANITIZED_TESTS
from bench.report import DOCUMENT
from bench.run import ROOT


@pytest.mark.parametrize("name", SUITES)
def test_names_identify_cases(name):
    cases = SUITES[name].cases
    assert len({case.name for case in cases}) == len(cases) > 0


@pytest.mark.parametrize("name", SUITES)
def test_the_docs_have_a_section_with_the_columns_that_have_targets(name):
    _, _, section = DOCUMENT.read_text("utf-8").partition(f"<!-- suite {name} -->")
    section, closing_mark, _ = section.partition(f"<!-- /suite {name} -->")
    assert closing_mark, f"Run: python -m bench --suite {name} --write"
    for case in SUITES[name].cases:
        assert all(f"| {title} |" in section for title in case.targets), case.name


@pytest.mark.parametrize("dtype", DTYPES)
def test_arrays_have_their_type_and_order(dtype):
    X = Generated(100).load().X
    by_row, by_column = (FORMS[f"{dtype}, {order} order"](X) for order in ("C", "Fortran"))
    assert by_row.dtype == by_column.dtype == dtype
    assert by_row.flags.c_contiguous and by_column.flags.f_contiguous
    np.testing.assert_array_equal(by_row, by_column)


def test_the_chain_is_one():
    X, y, _, _ = Chain(12_000, 30, 3).load().split()
    tree = fasttree.DecisionTreeClassifier().fit(X, y)
    assert (tree.get_depth(), tree.get_n_leaves()) == (29, 30)


def test_the_tests_for_the_sanitizer_exist():
    command = [sys.executable, "-m", "pytest", "--collect-only", "-q", *SANITIZED_TESTS]
    subprocess.run(command, cwd=ROOT, check=True)
