"""Model files and pickles give back what was saved, now and from earlier versions."""

import copy
import datetime as dt
import enum
import io
import json
import pickle
import uuid
import zipfile
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from zoneinfo import ZoneInfo

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from saved_models import fit_models, make_results, make_rows, observe
from sklearn import ensemble
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import fasttree
from fasttree import DecisionTreeClassifier, RandomForestClassifier, RandomForestRegressor

SAVED = Path(__file__).parents[1] / "storage" / "saved"
QUICK = {"backend": "reference", "random_state": 0}
ROWS = np.arange(6.0)[:, None]
PARIS = ZoneInfo("Europe/Paris")


class Colour(enum.Enum):
    RED, BLUE = 1, 2


class Subclass(DecisionTreeClassifier):
    pass


@pytest.fixture
def reopen(tmp_path):
    def save_and_load(model):
        model.save(tmp_path / "model")
        return fasttree.load(tmp_path / "model")

    return save_and_load


def assert_as_expected(model, folder, name):
    expected, seen = (
        json.loads((SAVED / folder / "expected.json").read_text())[name],
        observe(model),
    )
    assert seen.keys() == expected.keys()
    for key in expected:
        is_derived = key in ("importances", "impurity", "value", "scores")
        (assert_allclose if is_derived else assert_array_equal)(seen[key], expected[key])


@pytest.mark.parametrize("path", sorted(SAVED.glob("*/*.fasttree")), ids=lambda path: path.stem)
def test_files_of_every_version_open(path):
    assert_as_expected(fasttree.load(path), path.parent.name, path.stem)


@pytest.mark.parametrize("folder", ["file-1", "pickle-3"])
def test_pickles_of_every_version_open_whole(folder, reopen):
    saved = pickle.loads((SAVED / folder / "all.pickle").read_bytes())
    table, unfitted, view = (saved.pop(name) for name in ("table", "unfitted", "view"))
    assert len(saved) == 7 and saved["classes"].note == "added by a user"
    for name, model in saved.items():
        assert_as_expected(model, folder, name)
        assert_as_expected(reopen(model), folder, name)
    assert_array_equal(view.value, saved["classes"].tree_.value)
    fresh = fasttree.bin_table(make_rows(), 8, backend="reference")
    assert_array_equal(table.bins.codes, fresh.bins.codes)
    assert table.schema == fresh.schema and table[:5].shape == (5, 5)
    assert_array_equal(saved["outputs"].predict(table), saved["outputs"].predict(make_rows()))
    assert len(unfitted.set_params(max_depth=1, **QUICK).fit(table, range(60))) == 7
    assert len(saved["warm"].set_params(n_estimators=4).fit(make_rows(), range(60))) == 4


def test_pickles_of_the_other_forests_open_whole(reopen):
    saved = pickle.loads((SAVED / "pickle-3" / "family.pickle").read_bytes())
    assert len(saved) == 6
    for name, model in saved.items():
        assert_as_expected(model, "file-2", name)
        assert_as_expected(reopen(model), "file-2", name)


@pytest.mark.parametrize("folder", ["file-1", "pickle-3"])
def test_pickled_results_of_every_version_open(folder):
    saved = pickle.loads((SAVED / folder / "results.pickle").read_bytes())
    fresh = make_results(fit_models())
    assert saved.keys() == fresh.keys()
    for name, result in saved.items():
        assert type(result) is type(fresh[name]) and repr(result) == repr(fresh[name]), name
    assert saved["table"].schema == fresh["table"].schema
    assert_array_equal(saved["table"].targets["name"], fresh["table"].targets["name"])
    assert saved["rules"].to_pandas().equals(fresh["rules"].to_pandas())
    for ours, theirs in zip(saved["explanation"].rule, fresh["explanation"].rule, strict=True):
        assert ours.text() == theirs.text(show_missing=True)
    assert saved["candidates"].ranking()[0] == fresh["candidates"].ranking()[0]


def test_pickles_of_models_and_tables_name_no_module():
    named = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            if module.startswith("fasttree"):
                named.add(f"{module}.{name}")
            return super().find_class(module, name)

    models = fit_models()
    content = pickle.dumps([models, models["warm"][0].tree_, make_results(models)["table"]])
    Recorder(io.BytesIO(content)).load()
    assert named == {"fasttree.new_instance"}


def test_every_kind_of_model_comes_back_with_all_its_attributes(reopen):
    for model in fit_models().values():
        for back in (reopen(model), pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
            assert type(back) is type(model) and back.get_params() == model.get_params()
            assert vars(back).keys() == vars(model).keys()
            assert observe(back) == observe(model)
            assert back._model.schema == model._model.without_unused_levels().schema
            assert back._model.fingerprint == model._model.fingerprint


def test_all_eight_estimators_predict_identically(model, data, reopen):
    X, y = data
    back = reopen(model.fit(X, y))
    assert_array_equal(back.predict(X), model.predict(X))
    assert_array_equal(back.apply(X), model.apply(X))


def test_a_warm_start_after_loading_grows_the_same_forest(data, reopen):
    forest = RandomForestRegressor(2, warm_start=True, random_state=np.random.RandomState(3))
    back = reopen(forest.fit(*data))
    more = [
        model.set_params(n_estimators=4).fit(*data).predict(data[0]) for model in (forest, back)
    ]
    assert_array_equal(*more)


def test_one_tree_of_a_forest_can_be_saved(data, reopen):
    tree = RandomForestClassifier(3).fit(*data)[2]
    assert_array_equal(reopen(tree).predict_proba(data[0]), tree.predict_proba(data[0]))


@pytest.mark.parametrize(
    "labels",
    [
        np.array([True, False]),
        np.array([-1, 1], np.int8),
        np.array([2**64 - 1, 0], np.uint64),
        np.array([1, 2], np.float32),
        np.array(["a", "\N{SNOWMAN}"], "U9"),
        np.array([b"\xff", b"b"]),
        np.array(["a", "b\0"], "T"),
        np.array(["$float", "\ud800"], object),
        np.array([10**30, 1], object),
        np.array(["2020-01", "1500-02"], "M8[M]"),
        np.array([1, 2], "m8[ns]"),
        np.array([dt.date(2020, 1, 1), dt.date(2021, 1, 1)]),
        np.array([7, 7]),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_classes_keep_their_type(labels, reopen):
    back = reopen(DecisionTreeClassifier(**QUICK).fit(ROWS, labels.repeat(3)))
    assert back.classes_.dtype == labels.dtype
    assert_array_equal(back.predict(ROWS), labels.repeat(3))


@pytest.mark.parametrize(
    "levels",
    [
        [1, "1"],
        [0.5, -np.inf],
        [(1, "a"), (2, ("b", None))],
        [b"a", frozenset({1})],
        [Decimal("1.10"), Fraction(1, 3)],
        [uuid.UUID(int=1), 2j],
        [dt.time(1, 2), dt.timedelta(1, 2, 3)],
        [dt.datetime(2020, 10, 25, 2, 30, tzinfo=PARIS, fold=1), dt.datetime.now(dt.UTC)],
        pd.to_datetime(["2020-01-01 00:00:00.000000001", "2021-07-01 00:00:00.0"]).tz_localize(
            PARIS
        ),
        pd.to_timedelta([1, 2]),
        pd.interval_range(0.0, 1.0, 2),
        pd.period_range("2020-01", periods=2, freq="Q"),
    ],
    ids=lambda levels: type(levels[0]).__name__,
)
@pytest.mark.parametrize("ordered", [False, True])
def test_levels_keep_their_type(levels, ordered, reopen):
    categories = pd.Index(levels, object, tupleize_cols=False) if type(levels) is list else levels
    X = pd.DataFrame({"$c": pd.Categorical.from_codes([0, 1, 1], categories, ordered)})
    model = DecisionTreeClassifier(**QUICK).fit(X, [0, 1, 1])
    back = reopen(model)
    assert repr(back.feature_levels_) == repr(model.feature_levels_)
    assert back.predict(X).tolist() == [0, 1, 1]


def test_settings_keep_their_values(reopen):
    X = pd.DataFrame({"a": [0, 1, 2], "b": [1, 0, 1]})
    settings = {"max_depth": np.int16(3), "class_weight": {np.int64(0): 2.5, 1: 1}}
    settings |= {"monotonic_cst": (1, 0), "max_features": 1.0, "min_samples_leaf": 1}
    model = DecisionTreeClassifier(categorical_features=X.columns[1:], **settings, **QUICK)
    found = reopen(model.fit(X, [0, 1, 1])).get_params()
    assert repr({name: found[name] for name in settings}) == repr(settings)
    assert found["categorical_features"].tolist() == ["b"]


@pytest.mark.filterwarnings("ignore:.*never out of bag")
@pytest.mark.parametrize(
    ("model", "X", "message"),
    [
        (Subclass(**QUICK), ROWS, "Subclass.*subclass"),
        (RandomForestClassifier(2, oob_score=np.dot, **QUICK), ROWS, "oob_score=True"),
        (
            DecisionTreeClassifier(**QUICK),
            pd.DataFrame({"paint": pd.Categorical([Colour.RED, Colour.BLUE] * 3)}),
            "column 'paint'.*Colour",
        ),
    ],
)
def test_what_needs_code_is_refused_before_writing_and_still_pickles(model, X, message, tmp_path):
    (path := tmp_path / "model").write_text("former")
    with pytest.raises(ValueError, match=message):
        model.fit(X, [0, 1] * 3).save(path)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "former"
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))


def test_an_unfitted_model_pickles_but_has_no_file(tmp_path):
    model = copy.deepcopy(RandomForestClassifier(7))
    assert clone(model).n_estimators == 7
    with pytest.raises(NotFittedError):
        model.save(tmp_path / "model")


def test_joblib_maps_a_model_with_the_attributes_that_a_user_added(tmp_path):
    model = DecisionTreeClassifier(**QUICK).fit(ROWS, [0, 1] * 3)
    model.owner = [model]
    joblib.dump(model, tmp_path / "model")
    back = joblib.load(tmp_path / "model", mmap_mode="r")
    assert back.owner[0] is back and back.predict(ROWS).tolist() == [0, 1] * 3


def test_standard_tools_read_the_file_and_saving_again_gives_the_same_bytes(tmp_path):
    model = DecisionTreeClassifier(**QUICK).fit(ROWS, [0, 0, 0, 1, 1, 1])
    model.save(first := tmp_path / "first")
    with np.load(first, allow_pickle=False) as arrays, zipfile.ZipFile(first) as archive:
        assert arrays["nodes"]["value"].tolist() == [2.5, 0, 1] and archive.testzip() is None
        assert json.loads(archive.read("metadata.json"))["version"] == 1
    fasttree.load(first).save(second := tmp_path / "second")
    assert first.read_bytes() == second.read_bytes()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(16))
def test_the_checks_pass_whatever_a_fit_can_give(seed, reopen):
    random = np.random.default_rng(seed)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    n_rows, is_classes, n_outputs = pick(2, 30, 90), pick(False, True), pick(1, 1, 3)
    X = pd.DataFrame(
        {
            "x": random.choice([np.nan, np.inf, -np.inf, 0, 1e-320, 2, 3], n_rows),
            "levels": random.choice([None, *map("v{}".format, range(pick(1, 3, 80)))], n_rows),
            "blank": [None] * n_rows,
        }
    )
    y = random.integers(pick(1, 2, 5), size=(n_rows, n_outputs)).squeeze()
    y = y if is_classes else (y + 1) * pick(1, 1e-310, 1e299 if n_outputs > 1 else 3e307)
    weights = pick(None, random.random(n_rows) * pick(1e-300, 1, 1e300), np.arange(n_rows) * 300)
    name = pick("DecisionTree", "ExtraTree", "RandomForest", "ExtraTrees")
    model = getattr(fasttree, name + ("Classifier" if is_classes else "Regressor"))(**QUICK)
    criteria = ["gini", "entropy"] if is_classes else ["squared_error", "absolute_error", "poisson"]
    for n_trees in (1, 2):
        if hasattr(model, "warm_start"):
            model.set_params(n_estimators=n_trees, warm_start=True)
        model.set_params(
            criterion=pick(*criteria),
            max_leaf_nodes=pick(None, 4),
            ccp_alpha=pick(0.0, 0.01),
            monotonic_cst=pick(None, {"x": 1}) if y.ndim == 1 and len(set(y)) < 3 else None,
        ).fit(X, y, weights)
        assert_array_equal(reopen(model).predict(X), model.predict(X))


@pytest.mark.parametrize("y", [[0, 1, 1, 0, 1, 1], [0, 1, 2, 2, 1, 0], np.eye(6)[:, :2]])
def test_imported_and_pruned_forests_can_be_saved(y, reopen):
    for theirs in (ensemble.RandomForestClassifier(3), ensemble.ExtraTreesRegressor(3)):
        model = fasttree.from_sklearn(theirs.fit(ROWS, y))
        for saved in (model, model.prune(max_depth=1)):
            assert_array_equal(reopen(saved).predict(ROWS), saved.predict(ROWS))


class Ordinal(fasttree.DecisionTreeRegressor):
    predict_proba = fasttree.DecisionTreeRegressor.predict


def test_a_regressor_with_a_classifiers_method_unpickles():
    model = Ordinal(backend="reference").fit([[0], [1]], [3, 4])
    assert copy.deepcopy(model).predict_proba([[1]]) == [4]


@pytest.mark.parametrize(
    ("module", "name"),
    [
        ("data.binned", "bin_table"),
        ("estimators.forests", "RandomForestRegressor"),
        ("estimators.from_sklearn", "from_sklearn"),
        ("estimators.loading", "load"),
        ("inspection.depth", "depth_curve"),
        ("inspection.exports", "export_graphviz"),
        ("inspection.exports", "export_text"),
        ("inspection.splits", "candidate_splits"),
        ("inspection.splits", "impurity"),
        ("plot.tree", "plot_tree"),
        ("stages", "histograms"),
    ],
)
def test_functions_and_classes_in_pickles_of_format_2_are_found(module, name):
    assert pickle.loads(f"cfasttree.{module}\n{name}\n.".encode()) is getattr(fasttree, name)


def test_a_source_of_the_users_own_is_kept_and_changes_nothing(reopen):
    model = DecisionTreeClassifier(**QUICK).fit(pd.DataFrame({"x": [0, 1]}), [0, 1])
    model.source_ = "sales.csv"
    back = reopen(model)
    assert back.source_ == "sales.csv" and back.predict(pd.DataFrame({"x": [1]})) == [1]
