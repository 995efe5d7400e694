"""A CSV file gives all its rows and no others, wherever it is cut into pieces."""

import csv
import random

import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import fasttree
from fasttree.data.files import Reading, csv_blocks, csv_dialect, file_formats, open_files
from fasttree.data.files.csv_quotes import find_last_row

NAMES = ["a", "b", "c"]


@pytest.fixture(autouse=True)
def short_pieces(monkeypatch):
    monkeypatch.setattr(csv_dialect, "_BLOCK_BYTES", 256)
    monkeypatch.setattr(csv_dialect, "_BLOCK_BYTES_PER_COLUMN", 1)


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


@pytest.mark.parametrize("seed", range(4))
def test_the_last_row_starts_where_a_parser_says(seed):
    rng = random.Random(seed)
    for _ in range(500):
        text = "".join(rng.choices('""",,\nx', k=rng.randrange(1, 30))) + "x"
        lines = text.splitlines(keepends=True)
        reader = csv.reader(lines)
        *_, n_lines_before, _ = [0, *(reader.line_num for _ in reader)]
        assert find_last_row(text.encode(), b",") == len("".join(lines[:n_lines_before])), text


@pytest.mark.parametrize("n_threads", [1, 2])
@pytest.mark.parametrize("distance", [-50, 1, 3, 50])
@pytest.mark.parametrize("other", ["plain", 'pipe 3" wide', 'pipe 3"', '"open', '"closed"', '"'])
def test_an_open_quote_swallows_no_row(tmp_path, other, distance, n_threads):
    lines = [f"{row},{row % 2},item" for row in range(200)]
    lines[100] = '100,0,"open'
    lines[100 + distance] = f"7,0,{other}"
    (path := tmp_path / "rows.csv").write_text("\n".join(["a,b,c", *lines]))
    line = 52 if distance < 0 and other in ('"open', '"') else 102
    with pytest.raises(ValueError, match=f"Line {line} of .* quote that is never closed"):
        read(path, n_threads)


def test_quotes_within_a_line_are_text(tmp_path):
    (path := tmp_path / "rows.csv").write_text("a,b,c\n" + '1,3" pipe,"Big" Joe\n\n' * 99)
    assert read(path, 2).to_pylist() == [{"a": "1", "b": '3" pipe', "c": "Big Joe"}] * 99


@pytest.mark.parametrize("header", ['a,b,"c', 'a, b, "c'])
def test_an_open_quote_in_the_header_is_refused(tmp_path, header):
    (path := tmp_path / "rows.csv").write_text(f"{header}\n1,2,x\n3,4,y\n")
    with pytest.raises(ValueError, match=r"Line 1 of .* quote"):
        open_files(path)


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_rows_of_bare_separators_are_neither_lost_nor_invented(tmp_path, end):
    def count(text, target=None, **reading):
        (path := tmp_path / "rows.csv").write_bytes(text.replace("\n", end).encode())
        files = open_files(path, Reading(**reading), target=target)
        (n_rows,) = {len(files.read(names)) for names in (None, ["a"])}
        return n_rows

    rows = "a,b,c\n" + "1,2,3\n,2,3\n" * 50
    assert count(rows + ',,\n"","",""\n' * 50) == 100
    assert count((rows + ",,\n" * 99).replace(",", ", ")) == 100
    assert count(rows + ",,\n", empty_rows="keep") == 101
    assert count("a\n1\n\n2\n\n\n") == 3 and count('a\n1\n""\n') == 2
    with_gap = rows + ",,\n" * 200 + "4,5,6\n"
    assert count(with_gap, empty_rows="skip") == count(with_gap, target="c") == 101
    assert count(with_gap, empty_rows="keep") == 301
    with pytest.raises(ValueError, match=r"row 101 of .* only separators.*--empty-rows"):
        count(with_gap)


@pytest.mark.parametrize(
    ("text", "target"),
    [
        ("1.5,nan,3\n1,2,3\n4,5,6\n", None),
        ("1.5,None,3\n1,2,3\n4,5,6\n", None),
        ("7,,\n1,2,3\n4,5,6\n", None),
        ("1,2,3\n4,5,6\n7,8,9\n", None),
        ("0,1\n1,0\n1,1\n", "0"),
        ("0.5,no\n1.5,yes\n2.5,no\n", "yes"),
        ("39, State-gov, 2174\n50, Private, 0\n38, Private, 0\n", "income"),
        ("2024-01-01,a\n2024-01-02,b\n2024-01-03,c\n", None),
        ("p,x,s\ne,x,s\np,b,y\n", "p"),
        ("\ufeff 0.1  18.0\n 0.2   0.0\n12.3   7.5\n\n", None),
    ],
)
def test_a_file_without_a_header_keeps_all_its_rows(tmp_path, text, target):
    (path := tmp_path / "rows.csv").write_text(text, "utf-8")
    with pytest.raises(ValueError, match="no header"):
        open_files(path, target=target)
    table = open_files(path, Reading(header=False)).read()
    assert (len(table), table.column_names[:2]) == (3, ["0", "1"])


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ('"size\n(cm)",b,"price\nin $"\n1,2,3\n4,5,6\n', ["size\n(cm)", "b", "price\nin $"]),
        ("sep=;\na;b\n1,5;2\n3,5;4\n", ["a", "b"]),
        (",a\n0,u\n1,v\n", ["a"]),
        ("start time\n2024-01-01 10:00\n2024-01-02 11:00\n", ["start time"]),
        ("address\n12 Main St\n13 High St\n", ["address"]),
    ],
)
def test_odd_headers_are_found(tmp_path, text, names):
    (path := tmp_path / "rows.csv").write_text(text)
    table = open_files(path).read()
    assert (table.column_names, len(table)) == (names, 2)


def test_a_short_header_over_text_is_not_taken_for_a_title(tmp_path):
    (path := tmp_path / "rows.csv").write_text("a,b\nr1,u,v\nr2,w,x\nr3,s,t\n")
    with pytest.raises(ValueError, match="too few names"):
        open_files(path)


def test_quotes_in_tab_separated_text_swallow_no_row(tmp_path):
    (path := tmp_path / "rows.tsv").write_text('a\tb\n"Hi\tp\nfoo\tn\nbye"\tp\nx\tn\n')
    with pytest.raises(ValueError, match=r"Line 2 of .* quote"):
        open_files(path, target="b").read()


def test_two_stray_quotes_around_known_labels_swallow_no_row(tmp_path):
    rows = "a,b\n" + "good film,pos\nbad film,neg\n" * 3
    (path := tmp_path / "rows.csv").write_text(rows + '"Hi,pos\nfoo,neg\nbye",pos\n')
    with pytest.raises(ValueError, match=r"Line 8 of .* quote"):
        open_files(path, target="b").read()
    path.write_text(rows + '"Hi,you\nfoo,neg\nbye",pos\n')
    assert len(open_files(path, target="b").read()) == 7


def test_columns_may_be_called_by_numbers(tmp_path):
    (path := tmp_path / "rows.csv").write_text("land,2023,2024\na,1,2\nb,3,4\n")
    for files in (open_files(path, target="land"), open_files(path, Reading(header=True))):
        assert files.read()["2024"].to_pylist() == [2, 4]


def test_aligned_columns_must_fill_every_cell(tmp_path):
    (path := tmp_path / "rows.data").write_text("a  b  c\n" + ' 1  2\t"x  y"\n' * 99)
    assert read(path, 2).to_pylist() == [{"a": "1", "b": "2", "c": "x  y"}] * 99
    path.write_text(path.read_text() + "1     x\n")
    with pytest.raises(ValueError, match=r"Line 101 .*missing columns"):
        read(path, 2)


def test_a_compressed_file_is_checked_for_a_total(tmp_path):
    with pa.output_stream(path := tmp_path / "rows.csv.gz") as file:
        file.write(b"a,b\n" + b"x,2\n" * 100 + b"Total,200\n")
    with pytest.raises(ValueError, match="holds the sums"):
        open_files(path).read()
