"""A damaged file gives a clear error, or a model that every kernel can traverse."""

import copy
import io
import json
import pickle
import random
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from saved_models import make_rows

import fasttree
from fasttree.model.pruning import prune_by_cost
from fasttree.storage.container import UnreadableFile
from fasttree_kernels.records import CATEGORICAL

SAVED = Path(__file__).parents[1] / "storage" / "saved" / "file-1"
FILES = sorted(SAVED.glob("*.fasttree"))
ROWS = make_rows(30)
each_file = pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)


def take_apart(path):
    with np.load(path) as archive:
        arrays = dict(archive)
    return json.loads(arrays.pop("metadata.json")), arrays


@pytest.fixture
def reseal(tmp_path):
    """Load these parts from a file whose checksums are right."""

    def write_and_load(metadata, arrays, compression=zipfile.ZIP_STORED):
        with zipfile.ZipFile(tmp_path / "model", "w", compression) as archive:
            archive.writestr("metadata.json", json.dumps(metadata))
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w") as out:
                    out.write(array) if isinstance(array, bytes) else np.save(out, array)
        return fasttree.load(tmp_path / "model")

    return write_and_load


def exercise(model):
    """The reference has bounds checks, so it fails where a kernel would read astray."""
    predict = getattr(model, "predict_proba", model.predict)
    model.set_params(backend="reference", n_jobs=1)
    expected = np.hstack(predict(ROWS))
    model.set_params(backend="cpu")
    assert_allclose(np.hstack(predict(ROWS)), expected)
    assert len(model.shap_values(ROWS[:4])) in (4, model.n_outputs_)
    for tree in getattr(model, "estimators_", [model]):
        view, (trees, _, output_spec, *_) = tree.tree_, tree._model
        children = np.concatenate([view.children_left, view.children_right])
        assert sorted(children[children >= 0]) == list(range(1, view.node_count))
        assert len(view.value) == len(view.impurity) == view.node_count
        pruned = prune_by_cost(trees, output_spec, tree._model.tree_params[0].criterion, 0.05, 1)
        assert len(pruned.nodes) <= view.node_count


@each_file
def test_altered_and_truncated_bytes_are_refused_or_change_nothing(path, tmp_path):
    rng, whole, n_refused = random.Random(0), path.read_bytes(), 0
    fasttree.load(path).save(unaltered := tmp_path / "unaltered")
    for trial in range(60):
        content, at = bytearray(whole), rng.randrange(len(whole))
        content[at] ^= 1 << rng.randrange(8)
        (altered := tmp_path / "model").write_bytes(content if trial % 4 else whole[:at])
        try:
            model = fasttree.load(altered)
        except UnreadableFile:
            n_refused += 1
        else:  # Padding and dates have no checksum.
            model.save(altered)
            assert altered.read_bytes() == unaltered.read_bytes()
    assert n_refused > 35


def alter_array(arrays, rng):
    name = rng.choice(["nodes"] * 8 + sorted(arrays))
    array = arrays[name] = arrays[name].copy()
    if not array.size or rng.random() < 0.1:
        arrays[name] = rng.choice([array[:-1], np.tile(array, 2), array[None], np.ones(3)])
        return
    cells = (array[rng.choice(array.dtype.names)] if array.dtype.names else array).reshape(-1)
    at = rng.randrange(len(cells))
    with np.errstate(all="ignore"):
        choices = [0, -1, 1, 0.5, cells[at] + 1.0, cells[at] - 1.0, rng.choice(cells), np.nan]
        choices += [-(2**31), 2**31 - 1, 1e300, cells[at] + float(CATEGORICAL)]
        cells[at] = np.array(rng.choice(choices)).astype(cells.dtype)


@each_file
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_altered_arrays_with_right_checksums_are_refused_or_safe(path, reseal):
    rng, (metadata, whole), n_refused = random.Random(1), take_apart(path), 0
    for _ in range(50):
        alter_array(arrays := dict(whole), rng)
        try:
            model = reseal(metadata, arrays)
        except UnreadableFile:
            n_refused += 1
        else:
            exercise(model)
    assert 15 < n_refused < 50


def places_in(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places_in(node[key])


@each_file
@pytest.mark.filterwarnings("ignore")
def test_altered_metadata_is_refused_or_safe(path, reseal):
    rng, (whole, arrays), n_refused = random.Random(2), take_apart(path), 0
    for _ in range(40):
        node, key = rng.choice(list(places_in(metadata := copy.deepcopy(whole))))
        node[key] = rng.choice([None, -1, 0, 2, 2**70, 0.5, "", "gini", [], {}, True, {"$os": []}])
        if rng.random() < 0.2:
            del node[key]
        try:
            model = reseal(metadata, arrays)
        except UnreadableFile:
            n_refused += 1
            continue
        try:
            exercise(model)
        except ValueError as error:  # The model is sound, but for other columns.
            assert "olumn" in str(error) or "feature names" in str(error)
    assert n_refused > 10


def test_a_threshold_on_a_column_of_levels_is_refused(reseal):
    metadata, arrays = take_apart(SAVED / "classes.fasttree")
    arrays["nodes"]["feature"][0] = 2
    with pytest.raises(ValueError, match="a split misreads its column"):
        reseal(metadata, arrays)


def test_levels_beyond_their_sets_are_refused(reseal):
    metadata, arrays = take_apart(SAVED / "warm.fasttree")
    metadata["schema"]["columns"][0]["names"] = list(range(4000))
    with pytest.raises(ValueError, match="the place of a set of levels"):
        reseal(metadata, arrays)


def test_huge_sizes_allocate_nothing(reseal):
    metadata, arrays = take_apart(FILES[0])
    header = io.BytesIO()
    fields = {"descr": "<f8", "fortran_order": False, "shape": (2**28,)}
    np.lib.format.write_array_header_1_0(header, fields)
    wide = [{"$array": ["<U100000000", [1], ["a"]]}]
    tracemalloc.start()
    for parts, message in [
        ((metadata, arrays | {"leaf_weights": header.getvalue()}), "does not match its size"),
        ((metadata | {"classes": wide}, arrays), "far wider"),
        ((metadata | {"n_outputs": 2**40}, arrays), "n_outputs"),
        ((metadata, arrays, zipfile.ZIP_DEFLATED), "compressed"),
    ]:
        with pytest.raises(ValueError, match=message):
            reseal(*parts)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**22


def test_other_files_are_named_for_what_they_are(reseal, tmp_path):
    metadata, arrays = take_apart(FILES[0])
    for parts, message in [
        ((metadata | {"version": 3}, arrays), "version 3.*Upgrade"),
        ((metadata | {"format": "fasttree table"}, arrays), "not a fasttree model"),
        ((metadata | {"estimator": "load"}, arrays), "unknown estimator"),
        ((metadata | {"estimator": "DecisionTreeRegressor"}, arrays), "damaged"),
        ((metadata, arrays | {"nodes": np.array([None])}), "array of numbers"),
    ]:
        with pytest.raises(ValueError, match=message):
            reseal(*parts)
    with pytest.raises(ValueError, match="looks like a pickle"):
        fasttree.load(SAVED / "all.pickle")
    with pytest.raises(FileNotFoundError):
        fasttree.load(tmp_path / "absent")


def test_a_pickle_is_checked_like_a_file():
    model = fasttree.load(FILES[0])
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(ROWS), model.predict(ROWS))
    model._model.trees.nodes["link"][0] = 10**6
    with pytest.raises(ValueError, match="damaged: the links"):
        pickle.loads(pickle.dumps(model))


@pytest.mark.parametrize(
    ("name", "value"), [("offset_", 3.0), ("max_samples_", 0), ("n_tree_features_", 6)]
)
def test_impossible_attributes_of_an_isolation_forest_are_refused(reseal, name, value):
    metadata, arrays = take_apart(SAVED.parent / "file-2" / "isolation.fasttree")
    metadata["attributes"][name] = value
    with pytest.raises(ValueError, match=name):
        reseal(metadata, arrays)
