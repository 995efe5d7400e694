"""What is done with a fitted model: predicting, explaining, saving, converting and drawing."""

import io
import pickle
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import fasttree
from bench.figures import Bytes, Figures, Lead
from bench.libraries import OURS, SHAP, SKLEARN, ScikitLearn, Shap
from bench.trial import Trial, best_time


def _fitted(trial: Trial) -> tuple[Any, Figures]:
    """The case's model and its error. Predicting for the error also warms the model up."""
    fitted = trial.fitted()
    return fitted, {"error": trial.error(fitted)}


def predict(trial: Trial, n_rows: int = 100_000) -> Figures:
    fitted, figures = _fitted(trial)
    X = trial.held_out_rows(n_rows)
    return figures | {"seconds": trial.seconds(lambda: trial.library.predict(fitted, X))}


def explain(trial: Trial, n_rows: int) -> Figures:
    """The time for SHAP values. For shap on fasttree's forest, also how far the two differ."""
    fitted, figures = _fitted(trial)
    X = trial.held_out_rows(n_rows)
    figures["seconds"], values = trial.time(partial(trial.library.explainer(fitted), X))
    if isinstance(trial.library, Shap):
        difference = np.abs(fitted.shap_values(X) - values).max() / np.abs(values).max()
        figures["difference"] = f"{difference:.0e}"
    elif isinstance(trial.library, ScikitLearn):
        figures["credit"] = SHAP
    return figures


def _beside_shap(trial: Trial, ours: Callable[[], Any], theirs: Callable[[], Any]) -> Figures:
    our_seconds, our_values = trial.time(ours)
    their_seconds, their_values = best_time(theirs, trial.budget)
    difference = np.abs(our_values - their_values).max() / np.abs(their_values).max()
    figures = {OURS: our_seconds, SHAP: their_seconds, "lead": Lead(their_seconds / our_seconds)}
    return figures | {"values differ by": f"{difference:.0e}"}


def explain_pairs(trial: Trial, n_rows: int) -> Figures:
    """SHAP interaction values, beside shap's of the same forest."""
    import shap

    fitted = trial.fitted()
    X = trial.held_out_rows(n_rows)
    fitted.shap_interaction_values(X)  # Measures the trees, as shap's constructor does.
    theirs = partial(shap.TreeExplainer(fitted.to_sklearn(X)).shap_interaction_values, X)
    return _beside_shap(trial, partial(fitted.shap_interaction_values, X), theirs)


def explain_against_background(trial: Trial, n_rows: int) -> Figures:
    """Interventional SHAP values, against the 100 rows that shap takes at most by default."""
    import shap

    fitted = trial.fitted()
    X = trial.held_out_rows(n_rows)
    background = trial.training_rows()[0][:100]
    explainers = (
        fitted.shap_explainer(background),
        shap.TreeExplainer(fitted.to_sklearn(np.vstack([X, background])), background),
    )
    ours, theirs = (partial(each.shap_values, X, check_additivity=False) for each in explainers)
    ours()
    return _beside_shap(trial, ours, theirs)


def permutation_importance(trial: Trial, scoring: str | None = None) -> Figures:
    """Out of bag, beside scikit-learn's function on the same forest and rows."""
    from sklearn import inspection

    X, y = trial.training_rows()
    forest = trial.library.fit(X, y)
    settings = {"n_repeats": 1 if trial.is_smoke else 5, "random_state": 0, "scoring": scoring}
    ours = partial(forest.oob_permutation_importance, X, y, **settings)
    theirs = partial(inspection.permutation_importance, forest, X, y, **settings)
    return trial.beside(ours, "`permutation_importance`", theirs)


def partial_dependence(trial: Trial, features: list[int], n_rows: int, is_ours: bool) -> Figures:
    """fasttree's function or scikit-learn's, beside scikit-learn's on its own equal forest."""
    from sklearn import inspection

    ours, theirs = _converted_forest(trial)
    X = trial.held_out_rows(n_rows).astype(np.float64)
    options = {"grid_resolution": 3} if trial.is_smoke else {}
    function = fasttree.partial_dependence if is_ours else inspection.partial_dependence
    peer = partial(inspection.partial_dependence, theirs, X, features, **options)
    return trial.beside(partial(function, ours, X, features, **options), SKLEARN, peer)


# ---- Files and pickles


def _credit_joblib(trial: Trial) -> Figures:
    return {"credit": "joblib, {peer}"} if trial.library.saves_with_joblib else {}


def save(trial: Trial) -> Figures:
    fitted, figures = _fitted(trial)
    seconds = trial.seconds(lambda: trial.library.save(fitted, trial.folder / "model"))
    return figures | {"seconds": seconds} | _credit_joblib(trial)


def load(trial: Trial) -> Figures:
    path = trial.folder / "model"
    trial.library.save(trial.fitted(), path)
    seconds, loaded = trial.time(lambda: trial.library.load(path))
    return {"seconds": seconds, "error": trial.error(loaded)} | _credit_joblib(trial)


def model_file(trial: Trial) -> Figures:
    """The size of the model's file, and the time to pickle and unpickle the model."""
    fitted = trial.library.fit(*trial.training_rows())
    path = trial.folder / "model"
    trial.library.save(fitted, path)
    seconds = trial.seconds(lambda: pickle.loads(pickle.dumps(fitted, protocol=5)))
    return {"size": Bytes(path.stat().st_size), "seconds": seconds}


# ---- Conversions


def _converted_forest(trial: Trial) -> tuple[Any, Any]:
    """scikit-learn's forest for the case as a fasttree model, and as it is."""
    library = trial.library
    theirs = trial.fitted(ScikitLearn(library.model, library.is_classification, library.n_threads))
    return fasttree.from_sklearn(theirs), theirs


def predict_converted(trial: Trial, n_rows: int) -> Figures:
    ours, theirs = _converted_forest(trial)
    X = trial.held_out_rows(n_rows)
    if n_rows == 1:
        theirs.n_jobs = 1  # Its quicker setting.
    difference = np.abs(ours.predict_proba(X) - theirs.predict_proba(X)).max()
    figures = trial.beside(lambda: ours.predict_proba(X), SKLEARN, lambda: theirs.predict_proba(X))
    return figures | {"shares differ by at most": f"{difference:.0e}"}


def convert(trial: Trial, function: str) -> Figures:
    """`from_sklearn` or one of the forest's methods, beside treelite's importer."""
    import treelite

    ours, theirs = _converted_forest(trial)
    is_import = function == "from_sklearn"
    call = partial(fasttree.from_sklearn, theirs) if is_import else getattr(ours, function)
    importer = partial(treelite.sklearn.import_model, theirs)
    n_nodes = sum(tree.tree_.node_count for tree in theirs.estimators_)
    return {"nodes": n_nodes} | trial.beside(call, "treelite's importer", importer)


# ---- Text and drawings


def _plot_to_png(plot_tree: Any, model: Any, **options: Any) -> None:
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    figure = Figure(figsize=(14, 6))
    FigureCanvasAgg(figure)
    plot_tree(model, ax=figure.add_subplot(), filled=True, rounded=True, **options)
    figure.savefig(io.BytesIO())


def display(trial: Trial, function: str, **options: Any) -> Figures:
    """A function that both libraries have, on the same fully grown tree."""
    import sklearn.datasets
    import sklearn.tree

    X, y = sklearn.datasets.make_classification(trial.scaled(100_000), flip_y=0.2, random_state=0)
    tree = trial.library.fit(X, y)
    options.setdefault("max_depth", tree.get_depth())

    def call(module: Any, model: Any) -> Any:
        if function == "plot_tree":
            return _plot_to_png(module.plot_tree, model, **options)
        return getattr(module, function)(model, **options)

    theirs = partial(call, sklearn.tree, tree.to_sklearn())
    figures = trial.beside(partial(call, fasttree, tree), SKLEARN, theirs)
    return {"leaves": int(tree.get_n_leaves())} | figures
