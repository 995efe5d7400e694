"""libsvm files are sparse matrices, whose columns stay in place from one file to the next."""

import bz2
import json
from pathlib import Path

import pytest
import scipy.sparse
from click.testing import CliRunner
from numpy.testing import assert_array_equal
from sklearn.datasets import load_svmlight_file

import fasttree
from fasttree.cli.app import app
from fasttree.data.files.libsvm import open_if_libsvm

ONE_BASED = "# rows\n-1\n+1 1:0.5\n2 2:1 # note\n3 3:2\n"
ZERO_BASED = "-1\n1 0:0.5\n2 1:1\n3 2:2\n"


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(text, name="rows.txt"):
    Path(name).write_text(text)
    return name


def make_tree():
    return fasttree.DecisionTreeClassifier(backend="reference", random_state=0)


@pytest.mark.parametrize("text", [ONE_BASED, ZERO_BASED])
def test_a_file_gives_the_model_of_its_matrix(text):
    X, y = load_svmlight_file(save(text))
    tree = make_tree().fit("rows.txt", "label")
    assert tree.n_features_in_ == 3 and tree.score("rows.txt", "label") == 1
    assert_array_equal(tree.predict(X), y)
    assert_array_equal(make_tree().fit(X, y).predict("rows.txt"), y)
    assert_array_equal(make_tree().fit("rows.txt", y).tree_.feature, tree.tree_.feature)


@pytest.mark.parametrize(("text", "label"), [(ONE_BASED, 2), (ZERO_BASED, 3)])
@pytest.mark.parametrize("later", ["0 2:2\n", "0 2:2 900:1\n"])
def test_a_later_file_is_counted_as_the_fit_was(text, label, later):
    make_tree().fit(save(text), "label").save("model")
    assert list(fasttree.load("model").predict(save(later))) == [label]


def test_a_first_index_is_not_guessed():
    with pytest.raises(ValueError, match="counted from 1"):
        make_tree().fit(save(ONE_BASED), "label").predict(save(ZERO_BASED))
    with pytest.raises(ValueError, match="from 0 or from 1"):
        make_tree().fit(*load_svmlight_file(save(ONE_BASED))).predict(save("0 2:1\n"))


def test_several_files_are_one_sparse_matrix():
    rows = open_if_libsvm([save("1.5 1:3\n", "a"), save("", "b"), save("2 0:4 999999:5\n", "c")])
    assert scipy.sparse.isspmatrix_csr(rows.matrix) and rows.matrix.shape == (2, 1_000_000)
    assert rows.matrix.indices.tolist() == [1, 0, 999_999] and rows.labels.tolist() == [1.5, 2]


@pytest.mark.parametrize("text", ["1 2:1 1:1\n", "1,2 1:1\n", "1:1 2:1\n", "1 1:1\nend\n"])
def test_a_fault_names_the_format(text):
    with pytest.raises(ValueError, match=r"rows\.txt as libsvm"):
        make_tree().fit(save(text), "label")


def test_the_commands_read_a_compressed_file():
    def run(command, **options):
        return CliRunner().invoke(app, f"{command} --backend reference".split(), **options)

    Path("rows.bz2").write_bytes(bz2.compress(ONE_BASED.encode() * 10))
    report = json.loads(run("fit rows.bz2 --target label --trees 3 --json -o model").stdout)
    assert (report["data"]["n_features"], report["scores"]["accuracy"]) == (3, 1)
    result = run("predict model - --keep label", input="7 2:1\n8 1:0.5\n")
    assert result.stdout.split() == ["label,prediction", "7,2", "8,1"]
    assert "40 rows, 3 features" in run("fit rows.bz2 --target label").stdout
    assert "is called 'label'" in run("fit rows.bz2 --target y").stderr
    assert "--drop does not apply" in run("fit rows.bz2 --target label --drop 1").stderr
