"""Each library, set up to grow the same trees: no shrinkage, no regularisation, equal bins."""

import io
import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

BINS = 255
_HISTOGRAM_MEGABYTES = 2048  # Or LightGBM keeps one for every leaf, however wide the table.


@dataclass(frozen=True)
class Model:
    """One tree on all rows and features, or with `n_trees` a forest at scikit-learn's defaults.

    `settings` are further parameters, which only fasttree and scikit-learn are given. `extra` names
    an entry of `bench.extras`. `n_leaves` is what the table is known to give at most, for LightGBM,
    which must be told a limit.
    """

    n_trees: int | None = None
    max_depth: int | None = None
    min_samples_leaf: int = 1
    settings: tuple[tuple[str, Any], ...] = ()
    extra: str = ""
    n_leaves: int | None = None

    def __str__(self) -> str:
        parts = [f"{self.n_trees} tree{'s' * (self.n_trees > 1)}"] if self.n_trees else []
        if self.max_depth:
            parts.append(f"depth {self.max_depth}")
        if self.min_samples_leaf > 1:
            parts.append(f"leaves of {self.min_samples_leaf}")
        parts += [f"{name}={value}" for name, value in self.settings]
        return (", ".join(parts) or "fully grown") + f", {self.extra}" * bool(self.extra)


@dataclass
class Library:
    """`fit` takes a table or what `bin` returns; `predict` gives class numbers or values."""

    module: ClassVar[str]  # What `fit` imports.

    model: Model
    classes: bool
    n_threads: int
    seed: int = 0

    def bin(self, X: np.ndarray, y: np.ndarray) -> Any:
        raise NotImplementedError

    def fit(self, X: Any, y: np.ndarray) -> Any:
        raise NotImplementedError

    def predict(self, fitted: Any, X: np.ndarray) -> np.ndarray:
        return fitted.predict(X)

    def explainer(self, fitted: Any) -> Callable[[Any], Any]:
        """A function from rows to their path-dependent SHAP values."""
        raise NotImplementedError

    def save(self, fitted: Any, path: Path) -> None:
        import joblib

        joblib.dump(fitted, path)

    def load(self, path: Path) -> Any:
        import joblib

        return joblib.load(path)

    def warm_up(self, X: np.ndarray, y: np.ndarray) -> None:
        self.predict(self.fit(X[:500], y[:500]), X[:500])

    def _estimator(self, module: Any, family: str, **settings: Any) -> Any:
        kind = getattr(module, family + ("Classifier" if self.classes else "Regressor"))
        return kind(
            max_depth=self.model.max_depth,
            min_samples_leaf=self.model.min_samples_leaf,
            random_state=self.seed,
            **dict(self.model.settings),
            **settings,
        )

    def _forest(self, module: Any, **settings: Any) -> Any:
        settings = {"n_estimators": self.model.n_trees, "n_jobs": self.n_threads} | settings
        return self._estimator(module, "RandomForest", **settings)


class Fasttree(Library):
    module = "fasttree"

    def bin(self, X: np.ndarray, y: np.ndarray) -> Any:
        import fasttree

        return fasttree.bin_table(X, n_jobs=self.n_threads)

    def make(self) -> Any:
        import fasttree

        if self.model.n_trees:
            return self._forest(fasttree)
        return self._estimator(fasttree, "DecisionTree", n_jobs=self.n_threads)

    def fit(self, X: Any, y: np.ndarray) -> Any:
        return self.make().fit(X, y)

    def explainer(self, fitted: Any) -> Callable[[Any], Any]:
        return fitted.shap_values

    def save(self, fitted: Any, path: Path) -> None:
        fitted.save(path)

    def load(self, path: Path) -> Any:
        import fasttree

        return fasttree.load(path)

    def warm_up(self, X: np.ndarray, y: np.ndarray) -> None:
        """At full size, since the kernels that a call compiles depend on its size."""
        fitted = self.fit(X, y)
        for n_rows in (1, 100_000):
            self.predict(fitted, X.take(np.arange(n_rows) % len(X), axis=0))


class ScikitLearn(Library):
    """A frame's categories go through ordinal encoding, which counts as part of the fit."""

    module = "sklearn.ensemble"

    def fit(self, X: Any, y: np.ndarray) -> Any:
        from sklearn import compose, ensemble, pipeline, preprocessing, tree

        is_forest = self.model.n_trees
        model = self._forest(ensemble) if is_forest else self._estimator(tree, "DecisionTree")
        if hasattr(X, "select_dtypes") and X.select_dtypes(exclude="number").size:
            codes = preprocessing.OrdinalEncoder(
                handle_unknown="use_encoded_value", unknown_value=np.nan
            )
            levels = compose.make_column_selector(dtype_exclude="number")
            encoder = compose.make_column_transformer((codes, levels), remainder="passthrough")
            model = pipeline.make_pipeline(encoder, model)
        return model.fit(X, y)

    def explainer(self, fitted: Any) -> Callable[[Any], Any]:
        import shap

        return partial(shap.TreeExplainer(fitted).shap_values, check_additivity=False)


class Intelex(Library):
    module = "sklearnex.ensemble"

    def fit(self, X: Any, y: np.ndarray) -> Any:
        from sklearnex import ensemble

        one_tree = {"n_estimators": 1, "bootstrap": False, "max_features": None}
        settings = {} if self.model.n_trees else one_tree
        forest = self._forest(ensemble, max_bins=BINS, min_bin_size=1, **settings)
        return self._accelerated(lambda: forest.fit(X, y))

    def warm_up(self, X: np.ndarray, y: np.ndarray) -> None:
        fitted = self.fit(X[:500], y[:500])
        self._accelerated(lambda: fitted.predict(X[:500]))

    def _accelerated(self, call: Any) -> Any:
        """Only its log tells whether it ran oneDAL or stock scikit-learn."""
        logger, log = logging.getLogger("sklearnex"), io.StringIO()
        handlers, level = logger.handlers, logger.level
        logger.handlers = [logging.StreamHandler(log)]
        logger.setLevel(logging.INFO)
        try:
            result = call()
        finally:
            logger.handlers = handlers
            logger.setLevel(level)
        if "fallback" in log.getvalue() or "running accelerated version" not in log.getvalue():
            raise RuntimeError("fell back to scikit-learn")
        return result


def _class_numbers(shares: np.ndarray) -> np.ndarray:
    """From (n_rows, n_classes) shares, or (n_rows,) of the second of two classes."""
    return shares.argmax(axis=1) if shares.ndim == 2 else (shares > 0.5).view(np.uint8)


class _Booster(Library):
    """One round of squared error. On labels 0 and 1, that grows the Gini tree."""

    def predict(self, fitted: Any, X: np.ndarray) -> np.ndarray:
        values = self._values(fitted, X)
        return _class_numbers(values) if self.classes else values

    def _values(self, fitted: Any, X: np.ndarray) -> np.ndarray:
        return fitted.predict(X)


class LightGBM(_Booster):
    module = "lightgbm"

    def _settings(self) -> dict[str, Any]:
        return {
            "objective": "regression",
            "learning_rate": 1,
            "max_depth": self.model.max_depth or -1,
            "num_leaves": self.model.n_leaves or 2**self.model.max_depth,
            "histogram_pool_size": _HISTOGRAM_MEGABYTES,
            "min_data_in_leaf": self.model.min_samples_leaf,
            "min_sum_hessian_in_leaf": 0,
            "max_bin": BINS,
            "min_data_in_bin": 1,
            "force_col_wise": True,  # Otherwise each fit first times both layouts.
            "num_threads": self.n_threads,
            "seed": self.seed,
            "verbosity": -1,
        }

    def bin(self, X: np.ndarray, y: np.ndarray) -> Any:
        import lightgbm

        return lightgbm.Dataset(X, y, params=self._settings()).construct()

    def fit(self, X: Any, y: np.ndarray) -> Any:
        import lightgbm

        binned = X if isinstance(X, lightgbm.Dataset) else self.bin(X, y)
        # Keeping the booster skips a round trip of the model through text.
        return lightgbm.train(self._settings(), binned, 1, keep_training_booster=True)

    def explainer(self, fitted: Any) -> Callable[[Any], Any]:
        return partial(fitted.predict, pred_contrib=True)

    def save(self, fitted: Any, path: Path) -> None:
        fitted.save_model(path)

    def load(self, path: Path) -> Any:
        import lightgbm

        return lightgbm.Booster(model_file=path)


class XGBoost(_Booster):
    """Several outputs share one tree. With one for each class, that is the Gini tree."""

    module = "xgboost"

    def bin(self, X: np.ndarray, y: np.ndarray) -> Any:
        import xgboost

        if self.classes and y.ndim == 1 and y.max() > 1:
            y = np.eye(y.max() + 1, dtype=np.float32)[y]
        settings = {"max_bin": BINS, "nthread": self.n_threads, "enable_categorical": True}
        return xgboost.QuantileDMatrix(X, y, **settings)

    def fit(self, X: Any, y: np.ndarray) -> Any:
        import xgboost

        binned = X if isinstance(X, xgboost.DMatrix) else self.bin(X, y)
        is_shared = y.ndim == 2 or (self.classes and y.max() > 1)
        settings = {
            "tree_method": "hist",
            "multi_strategy": "multi_output_tree" if is_shared else "one_output_per_tree",
            "learning_rate": 1,
            "reg_lambda": 0,
            "max_depth": self.model.max_depth or 0,
            "min_child_weight": self.model.min_samples_leaf,
            "max_bin": BINS,
            "nthread": self.n_threads,
            "seed": self.seed,
        }
        return xgboost.train(settings, binned, 1)

    def explainer(self, fitted: Any) -> Callable[[Any], Any]:
        import xgboost

        return lambda X: fitted.predict(xgboost.DMatrix(X), pred_contribs=True)

    def save(self, fitted: Any, path: Path) -> None:
        path.write_bytes(fitted.save_raw())

    def load(self, path: Path) -> Any:
        import xgboost

        return xgboost.Booster(model_file=bytearray(path.read_bytes()))

    def _values(self, fitted: Any, X: np.ndarray) -> np.ndarray:
        return fitted.inplace_predict(X.tocsr() if hasattr(X, "tocsr") else X)


class HistGradientBoosting(_Booster):
    """It takes its threads from OMP_NUM_THREADS, which `bench.compare` sets."""

    module = "sklearn.ensemble"

    def fit(self, X: Any, y: np.ndarray) -> Any:
        from sklearn.ensemble import HistGradientBoostingRegressor

        return HistGradientBoostingRegressor(
            max_iter=1,
            learning_rate=1,
            max_depth=self.model.max_depth,
            max_leaf_nodes=None,
            min_samples_leaf=self.model.min_samples_leaf,
            max_bins=BINS,
            early_stopping=False,
            random_state=self.seed,
        ).fit(X, y)


class YDF(Library):
    """With exact splits, its default: they measured faster than its 255 bins."""

    module = "ydf"

    def _columns(self, X: Any) -> dict[str, np.ndarray]:
        import narwhals

        if isinstance(X, np.ndarray):
            return {"X": X}
        return {own.name: own.to_numpy() for own in narwhals.from_native(X).iter_columns()}

    def fit(self, X: Any, y: np.ndarray) -> Any:
        import ydf

        is_forest = bool(self.model.n_trees)
        learner = ydf.RandomForestLearner(
            label="y",
            task=ydf.Task.CLASSIFICATION if self.classes else ydf.Task.REGRESSION,
            num_trees=self.model.n_trees or 1,
            bootstrap_training_dataset=is_forest,
            max_depth=self.model.max_depth + 1 if self.model.max_depth else -1,  # Its root is 1.
            min_examples=self.model.min_samples_leaf,
            num_candidate_attributes=int(X.shape[1] ** 0.5) if self.classes and is_forest else -1,
            winner_take_all=False,
            compute_oob_performances=False,
            num_threads=self.n_threads,
            random_seed=self.seed,
        )
        return self._with_labels(learner.train(self._columns(X) | {"y": y}, verbose=0))

    def _with_labels(self, forest: Any) -> tuple[Any, np.ndarray | None]:
        return forest, np.array(forest.label_classes(), np.int64) if self.classes else None

    def save(self, fitted: Any, path: Path) -> None:
        path.write_bytes(fitted[0].serialize())

    def load(self, path: Path) -> Any:
        import ydf

        return self._with_labels(ydf.deserialize_model(path.read_bytes()))

    def predict(self, fitted: Any, X: np.ndarray) -> np.ndarray:
        forest, labels = fitted
        values = forest.predict(self._columns(X), num_threads=self.n_threads)
        return values if labels is None else labels[_class_numbers(values)]


LIBRARIES: dict[str, type[Library]] = {
    "fasttree": Fasttree,
    "scikit-learn": ScikitLearn,
    "intelex": Intelex,
    "LightGBM": LightGBM,
    "XGBoost": XGBoost,
    "HistGradientBoosting": HistGradientBoosting,
    "YDF": YDF,
}
