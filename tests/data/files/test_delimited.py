"""Runs of lines that are parsed apart give the rows of the whole file."""

import csv
import random

import pytest

import fasttree
from fasttree.data.files import Reading, delimited, open_files

NAMES = ["a", "b", "c"]


@pytest.fixture(autouse=True)
def short_pieces(monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 256)
    monkeypatch.setattr(delimited, "_HEAD_LINES", 3)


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
    files, passes, blocks = open_files(path), [], delimited.Layout.blocks
    monkeypatch.setattr(delimited.Layout, "blocks", lambda *own: passes.append(1) or blocks(*own))
    tree = fasttree.DecisionTreeClassifier(backend="reference").fit(files, "c")
    assert tree.get_n_leaves() == 2 and len(passes) == 1
