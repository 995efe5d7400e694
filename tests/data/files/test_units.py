import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fasttree.data.files import Reading, open_files


def write(path, cells):
    path.write_text("x,y\n" + "".join(f"{cell},1\n" for cell in cells), "utf-8")
    return path


@pytest.mark.parametrize("n_first", [1, 9000])
@pytest.mark.parametrize("cells", [("$5", "€7"), ("5 £", "7%"), ("5%", "7"), ("0.5", "7%")])
def test_mixed_units_are_refused(tmp_path, cells, n_first):
    path = write(tmp_path / "a.csv", [cells[0]] * n_first + [cells[1]])
    with pytest.raises(ValueError, match=f"'x' mixes units.* row (1|{n_first + 1}) "):
        list(open_files(path).batches(n_rows=3000))


@pytest.mark.parametrize(("first", "unit"), [("$5.5", r"the sign '\$'"), ("5.5", "no sign")])
def test_a_part_knows_the_unit_of_the_first_file(tmp_path, first, unit):
    paths = [write(tmp_path / "a.csv", [first]), write(tmp_path / "b.csv", ["¥700"])]
    with pytest.raises(ValueError, match=rf"mixes units.*'¥700'.*b\.csv.*{unit}"):
        pickle.loads(pickle.dumps(open_files(paths).parts()[1])).read()


@pytest.mark.parametrize(
    ("cells", "values"), [(["$5", "7", "($2)"], [5, 7, -2]), (["0", "50%", "0.0"], [0, 0.5, 0])]
)
def test_a_sign_may_be_left_out_where_that_is_clear(tmp_path, cells, values):
    assert open_files(write(tmp_path / "a.csv", cells)).read()["x"].to_pylist() == values


@pytest.mark.parametrize("order", [1, -1])
def test_zeros_do_not_hide_bare_numbers(tmp_path, order):
    paths = [write(tmp_path / "a.csv", ["0"] * 30 + ["50"]), write(tmp_path / "b.csv", ["50%"])]
    with pytest.raises(ValueError, match="mixes units"):
        open_files(paths[::order]).read()


def test_a_missing_marker_has_no_unit(tmp_path):
    files = open_files(write(tmp_path / "a.csv", ["12%", "-999.0"]), Reading(missing=["-999"]))
    assert_array_equal(files.read()["x"], [0.12, np.nan])
