from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

from fasttree import RandomForestRegressor
from fasttree.cli.app import app
from tests.support.odd_tables import ODD_FEATURE, bushy_tree, mixed_table, odd_tree


@pytest.fixture
def show(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(model, *arguments, status=0):
        model.save("model")
        result = CliRunner().invoke(app, ["show", "model", *arguments])
        assert result.exit_code == status, result.output
        return result.output

    return run


def test_print(show):
    text = show(odd_tree())
    assert text.startswith("DecisionTreeClassifier: 3 leaves, depth 2\n")
    assert f"{ODD_FEATURE} <= 0.5" in text
    assert "class: o'clock\\n\\x1b[2J (100.0%), 2 rows" in text
    assert show(odd_tree(), "--rules") == odd_tree().rules().to_text() + "\n"


def test_depth(show):
    model = bushy_tree()[0]
    assert "--max-depth 12 prints all" in show(model)
    assert show(model, "--max-depth", "12").count("class:") == model.get_n_leaves()
    assert show(model, "--max-depth", "1").count("class:") == 2
    assert len(show(model, "--rules", "--max-depth", "1").splitlines()) == 3


def test_a_forest(show):
    forest = RandomForestRegressor(3, max_depth=2, backend="reference").fit(*mixed_table(40))
    assert show(forest, "--tree", "2").startswith("Tree 2 of the 3 in a RandomForestRegressor")
    assert show(forest, "--rules").strip() == forest.rules().to_text()
    assert show(forest, "--rules", "--tree", "1").strip() == forest[1].rules().to_text()
    assert "at most 2" in show(forest, "--tree", "3", status=2)


def test_files(show, tmp_path):
    starts = {"PNG": b"\x89PNG", "svg": b"<?xml", "html": b"<!DOCTYPE html", "dot": b"digraph"}
    for suffix, start in starts.items():
        show(odd_tree(), "-o", f"tree.{suffix}")
        assert (tmp_path / f"tree.{suffix}").read_bytes().startswith(start)
    assert not ElementTree.parse(tmp_path / "tree.svg").findall(".//{*}script")


def test_errors(show):
    assert "must end in" in show(odd_tree(), "-o", "tree.gif", status=2)
    assert "--rules prints" in show(odd_tree(), "--rules", "-o", "tree.png", status=2)
    assert "No such file" in show(odd_tree(), "-o", "absent/tree.html", status=1)
