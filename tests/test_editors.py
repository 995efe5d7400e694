"""What editors and `help()` show. `.ci/run` has pyright check `support/typed_script.py`."""

import inspect
import pydoc
import subprocess
import sys
import typing

import jedi
import pytest

import fasttree
from fasttree.model.kinds import MODEL_KINDS

SCRIPT = """\
import fasttree
forest = fasttree.RandomForestClassifier().fit(X, y)
tree = fasttree.ExtraTreeRegressor().fit(X, y)
"""


@pytest.mark.parametrize(
    ("expression", "names"),
    [
        ("forest", "predict_proba classes_ oob_score_ n_estimators feature_names_in_"),
        ("forest.prune(max_depth=2)", "predict_proba"),
        ("forest.estimators_[0]", "predict_proba tree_"),
        ("forest.predict_proba(X)", "argmax"),
        ("forest.rules()", "to_pandas"),
        ("forest.oob_permutation_importance(X, y)", "importances_mean"),
        ("tree", "predict get_depth max_depth"),
        ("tree.tree_", "threshold node_count"),
        ("tree.explain(X[0])", "leaf"),
        ("fasttree.ExtraTreesQuantileRegressor().fit(X, y)", "quantile_ranks oob_prediction_"),
        ("fasttree.IsolationForest().fit(X)", "score_samples offset_"),
        ("fasttree.load(path)", "predict explain"),
        ("fasttree.depth_curve(tree, X, y)", "best_depth"),
        ("fasttree.partial_dependence(tree, X, [0])", "average grid_values"),
        ("fasttree.plot.RegionDisplay.from_estimator(tree, X)", "figure_"),
    ],
)
def test_jedi_completes(expression, names):
    script = jedi.Script(f"{SCRIPT}{expression}.", environment=jedi.InterpreterEnvironment())
    assert set(names.split()) <= {completion.name for completion in script.complete()}


@pytest.mark.parametrize("name", MODEL_KINDS)
def test_every_setting_and_fitted_attribute_has_a_type(name):
    model = getattr(fasttree, name)()
    settings = {"n_estimators": 20, "oob_score": True, "bootstrap": True}
    model.set_params(**{key: value for key, value in settings.items() if hasattr(model, key)})
    model.fit(*fasttree.datasets.make_table(30, "classification"))
    declared = {name for base in type(model).__mro__ for name in inspect.get_annotations(base)}
    assert {name for name in vars(model) if not name.startswith("_")} <= declared


def test_help_opens_with_a_signature_without_annotations():
    text = pydoc.render_doc(fasttree.RandomForestClassifier, renderer=pydoc.plaintext)
    assert "n_estimators=100," in text[:400]
    assert "numpy._typing" not in text
    assert typing.get_type_hints(fasttree.RandomForestClassifier.__init__)["n_estimators"] is int
    for module in (fasttree, fasttree.plot):
        for name in set(module.__all__) - {"__version__"}:
            parameters = inspect.signature(getattr(module, name)).parameters.values()
            assert all(parameter.annotation is parameter.empty for parameter in parameters), name


def test_submodules_need_no_import_of_their_own():
    code = (
        "import sys, fasttree; assert 'RegionDisplay' in dir(fasttree.plot);"
        "assert not {'matplotlib', 'numpy'} & set(sys.modules); fasttree.datasets.make_table"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
