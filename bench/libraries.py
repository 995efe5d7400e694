"""Each library, set up to grow the same trees: no shrinkage, no regularisation, equal bins."""

import io
import logging
from dataclasses import dataclass
from typing import Any

import numpy as np

BINS = 255


@dataclass(frozen=True)
class Model:
    """One tree on all rows and features, or with `n_trees` a forest at scikit-learn's defaults.

    `settings` are further parameters, which only fasttree and scikit-learn are given. `extra` names
    an entry of `bench.extras`.
    """

    n_trees: int | None = None
    max_depth: int | None = None
    min_samples_leaf: int = 1
    settings: tuple[tuple[str, Any], ...] = ()
    extra: str = ""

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
    """`fit` takes an array or what `bin` returns; `predict` gives class numbers or values."""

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

    def warm_up(self, X: np.ndarray, y: np.ndarray) -> None:
        """At full size, since the kernels that a call compiles depend on its size."""
        fitted = self.fit(X, y)
        for n_rows in (1, 100_000):
            self.predict(fitted, X.take(np.arange(n_rows) % len(X), axis=0))


class ScikitLearn(Library):
    """A frame's categories go through ordinal encoding, which counts as part of the fit."""

    def fit(self, X: Any, y: np.ndarray) -> Any:
        from sklearn import compose, ensemble, pipeline, preprocessing, tree

        is_forest = self.model.n_trees
        model = self._forest(ensemble) if is_forest else self._estimator(tree, "DecisionTree")
        if not isinstance(X, np.ndarray):
            codes = preprocessing.OrdinalEncoder(
                handle_unknown="use_encoded_value", unknown_value=np.nan
            )
            levels = compose.make_column_selector(dtype_exclude="number")
            encoder = compose.make_column_transformer((codes, levels), remainder="passthrough")
            model = pipeline.make_pipeline(encoder, model)
        return model.fit(X, y)


class Intelex(Library):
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


class _Booster(Library):
    """One round of squared error. On labels 0 and 1, that grows the Gini tree."""

    def predict(self, fitted: Any, X: np.ndarray) -> np.ndarray:
        values = self._values(fitted, X)
        return values > 0.5 if self.classes else values

    def _values(self, fitted: Any, X: np.ndarray) -> np.ndarray:
        return fitted.predict(X)


class LightGBM(_Booster):
    def _settings(self) -> dict[str, Any]:
        return {
            "objective": "regression",
            "learning_rate": 1,
            "max_depth": self.model.max_depth,
            "num_leaves": 2**self.model.max_depth,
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

        binned = self.bin(X, y) if isinstance(X, np.ndarray) else X
        # Keeping the booster skips a round trip of the model through text.
        return lightgbm.train(self._settings(), binned, 1, keep_training_booster=True)


class XGBoost(_Booster):
    def bin(self, X: np.ndarray, y: np.ndarray) -> Any:
        import xgboost

        return xgboost.QuantileDMatrix(X, y, max_bin=BINS, nthread=self.n_threads)

    def fit(self, X: Any, y: np.ndarray) -> Any:
        import xgboost

        settings = {
            "tree_method": "hist",
            "learning_rate": 1,
            "reg_lambda": 0,
            "max_depth": self.model.max_depth,
            "min_child_weight": self.model.min_samples_leaf,
            "max_bin": BINS,
            "nthread": self.n_threads,
            "seed": self.seed,
        }
        return xgboost.train(settings, self.bin(X, y) if isinstance(X, np.ndarray) else X, 1)

    def _values(self, fitted: Any, X: np.ndarray) -> np.ndarray:
        return fitted.inplace_predict(X)


class HistGradientBoosting(_Booster):
    """It takes its threads from OMP_NUM_THREADS, which `bench.compare` sets."""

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

    def _columns(self, X: Any) -> dict[str, np.ndarray]:
        return {"X": X} if isinstance(X, np.ndarray) else {n: c.to_numpy() for n, c in X.items()}

    def fit(self, X: Any, y: np.ndarray) -> Any:
        import ydf

        learner = ydf.RandomForestLearner(
            label="y",
            task=ydf.Task.CLASSIFICATION if self.classes else ydf.Task.REGRESSION,
            num_trees=self.model.n_trees,
            max_depth=self.model.max_depth + 1 if self.model.max_depth else -1,  # Its root is 1.
            min_examples=self.model.min_samples_leaf,
            num_candidate_attributes=int(X.shape[1] ** 0.5) if self.classes else -1,
            winner_take_all=False,
            compute_oob_performances=False,
            num_threads=self.n_threads,
            random_seed=self.seed,
        )
        fitted = learner.train(self._columns(X) | {"y": y}, verbose=0)
        return fitted, np.array(fitted.label_classes(), np.int64) if self.classes else None

    def predict(self, fitted: Any, X: np.ndarray) -> np.ndarray:
        forest, labels = fitted
        values = forest.predict(self._columns(X), num_threads=self.n_threads)
        if labels is None:
            return values
        return labels[values.argmax(axis=1) if values.ndim == 2 else (values > 0.5).astype(int)]


# name: the adapter, and the module that must be installed
LIBRARIES: dict[str, tuple[type[Library], str]] = {
    "fasttree": (Fasttree, "fasttree"),
    "scikit-learn": (ScikitLearn, "sklearn"),
    "intelex": (Intelex, "sklearnex"),
    "LightGBM": (LightGBM, "lightgbm"),
    "XGBoost": (XGBoost, "xgboost"),
    "HistGradientBoosting": (HistGradientBoosting, "sklearn"),
    "YDF": (YDF, "ydf"),
}
