import subprocess
import sys

import numpy as np
import pytest

import fasttree
from bench import sparse_tables
from bench.cases import SUITES
from bench.data import DTYPES, FORMS, Chain, Generated
from bench.libraries import Skipped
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


@pytest.mark.parametrize("corpus", ["fortunes", "WordNet"])
def test_a_corpus_is_read_or_else_skipped(corpus, tmp_path, monkeypatch):
    monkeypatch.setattr(sparse_tables, "SHARED_FILES", tmp_path)
    table = sparse_tables.Text(corpus, "counts", 100)
    with pytest.raises(Skipped, match="Debian's package"):
        table.load()
    files = {
        "games/fortunes/pets.dat": "",
        "games/fortunes/pets": "\n%\n".join(["cat cat"] * 5),
        "games/fortunes/law.dat": "",
        "games/fortunes/law": "\n%\n".join(["judge"] * 5),
        "wordnet/data.noun": "  1 A licence\n" + "1 05 n | cat cat\n2 04 n | judge\n" * 5,
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    X, y, n_train, _ = table.load()
    assert (X.shape, n_train) == ((10, 2), 8)
    np.testing.assert_array_equal(X.toarray(), np.column_stack([2 * y, 1 - y]))


def test_the_tests_for_the_sanitizer_exist():
    command = [sys.executable, "-m", "pytest", "--collect-only", "-q", *SANITIZED_TESTS]
    subprocess.run(command, cwd=ROOT, check=True)
