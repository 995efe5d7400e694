"""Runs of lines that are parsed apart give the rows of the whole file."""

import csv
import random
import threading
import weakref

import pytest
from numpy.testing import assert_array_equal

import fasttree
from fasttree.data.files import Reading, csv_blocks, csv_dialect, file_formats, open_files

NAMES = ["a", "b", "c"]


@pytest.fixture(autouse=True)
def short_pieces(monkeypatch):
    monkeypatch.setattr(csv_dialect, "_BLOCK_BYTES", 256)
    monkeypatch.setattr(csv_dialect, "_HEAD_LINES", 3)


def read(path, n_threads):
    return open_files(path, Reading(text=NAMES), known=NAMES, n_threads=n_threads).read()


@pytest.mark.parametrize("seed", range(24))
def test_cells_that_span_lines_are_whole_wherever_the_cuts_fall(tmp_path, seed):
    rng, odd = random.Random(seed), ["x\ny", "x\n1,2,3\ny", 'x"\n"y', "x\n\ny", "x,y"]
    rows = [[f"{name}{row}" for name in NAMES] for row in range(200)]
    for row in rng.sample(rows[3:], rng.choice([0, 5, 60])):
        row[rng.randrange(3)] = rng.choice(odd)
    with open(path := tmp_path / "rows.csv", "w", newline="") as file:
        csv.writer(file, lineterminator=rng.choice(["\n", "\r\n"])).writerows([NAMES, *rows])
    assert [list(row.values()) for row in read(path, 1 + seed % 3).to_pylist()] == rows


@pytest.mark.parametrize("end", ["\r", "\n"])
def test_a_long_file_needs_no_line_feed_at_its_end_or_anywhere(tmp_path, end):
    (path := tmp_path / "rows.csv").write_bytes(end.join(["a,b,c", *["x,y,z"] * 300]).encode())
    assert len(read(path, 2)) == 300


def test_a_late_fault_has_its_line_number(tmp_path):
    (path := tmp_path / "rows.csv").write_text("a,b,c\n" + "x,y,z\n" * 300 + "x,y\n")
    with pytest.raises(ValueError, match="Line 302 of"):
        read(path, 2)


def test_a_fit_parses_a_small_file_once(tmp_path, monkeypatch):
    (path := tmp_path / "rows.csv").write_text("a,b,c\n" + "1.5,x,0\n2.5,y,1\n" * 50)
    files = open_files(path)
    passes = []

    def counted(*arguments):
        passes.append(1)
        return csv_blocks.read_blocks(*arguments)

    monkeypatch.setattr(file_formats, "read_blocks", counted)
    tree = fasttree.DecisionTreeClassifier(backend="reference").fit(files, "c")
    assert tree.get_n_leaves() == 2 and len(passes) == 1


@pytest.mark.parametrize("n_threads", [1, 2])
@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("", float("nan")),
        ("NA", float("nan")),
        ("-999", float("nan")),
        (" 2.5\t", 2.5),
        ('"1,234.5"', 1234.5),
        ("1e300", 1e300),
        ("9007199254740993", "float64 cannot hold"),
        ("7%", "mixes units"),
        ("seven", "'seven' in data row 9001"),
        ('"2.5', "never closed|fit the header"),
    ],
)
def test_a_late_cell_among_plain_numbers_is_read_as_its_text(tmp_path, cell, expected, n_threads):
    rows = ["0.25,1.5"] * 9000 + [f"0.25,{cell}"] + ["0.25,1.5"] * 100
    (path := tmp_path / "rows.csv").write_text("\n".join(["a,b", *rows, ""]))
    files = open_files(path, Reading(missing=["-999"]), n_threads=n_threads)
    if isinstance(expected, str):
        with pytest.raises(ValueError, match=expected):
            files.read()
    else:
        assert_array_equal(files.read()["b"], [1.5] * 9000 + [expected] + [1.5] * 100)


def test_kept_numbers_stay_as_they_are_written(tmp_path):
    (path := tmp_path / "rows.csv").write_text("a,b\n" + "007,1.50\n" * 3)
    ((batch, kept),) = open_files(path).batches_keeping(["b"])
    assert batch["b"].to_pylist() == [1.5] * 3 and kept["b"].to_pylist() == ["1.50"] * 3


def test_commas_in_the_title_and_every_row_do_not_hide_tabs(tmp_path):
    (path := tmp_path / "rows.csv").write_text("Sales, 2024\n\nwho, kg\tn\n" + "Doe, A\t7\n" * 3)
    assert list(open_files(path).names) == ["who, kg", "n"]


def test_no_callback_outlives_a_fault(tmp_path, monkeypatch):
    """An Arrow thread that frees one while Python ends aborts the process."""
    (path := tmp_path / "rows.csv").write_text("```\na,b,c\n" + "x,y,z\n" * 9 + "```\n")
    callbacks = []
    options = csv_blocks._arrow_options

    def held_for_a_while(dialect, names, n_skipped, size, callback, *rest):
        if not rest:  # The streaming reader's.
            callbacks.append(weakref.ref(callback))
            threading.Timer(0.1, id, [callback]).start()
        return options(dialect, names, n_skipped, size, callback, *rest)

    monkeypatch.setattr(csv_blocks, "_arrow_options", held_for_a_while)
    with pytest.raises(ValueError, match="Line 12 of"):
        read(path, 1)
    assert [callback() for callback in callbacks] == [None]
