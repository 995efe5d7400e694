"""Each library, set up to grow the same trees: no shrinkage, no regularisation, equal bins."""

import io
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from bench.data import TARGET

OURS = "fasttree"
BASELINE = "baseline"
SKLEARN = "scikit-learn"
INTELEX = "intelex"
LIGHTGBM = "LightGBM"
BOOSTER = "LightGBM's default booster"
XGBOOST = "XGBoost"
HIST = "HistGradientBoosting"
YDF = "YDF"
SHAP = "shap"

BINS = 255
_BATCH_ROWS = 250_000
_HISTOGRAM_MEGABYTES = 2048  # Or LightGBM keeps one for every leaf, however wide the table.


class Skipped(Exception):
    """The work cannot be measured here, which is no fault. The message says why."""


@dataclass(frozen=True)
class Model:
    """One tree on all rows and features, or with `n_trees` a forest at scikit-learn's defaults.

    `settings` are further parameters, which only fasttree and scikit-learn are given. `max_leaves`
    is the most leaves that the table can give, for LightGBM, which must be told a limit.
    """

    n_trees: int | None = None
    max_depth: int | None = None
    min_samples_leaf: int = 1
    settings: tuple[tuple[str, Any], ...] = ()
    max_leaves: int | None = None
    is_extra_trees: bool = False

    def __str__(self) -> str:
        parts = []
        if self.n_trees:
            kind = "extra tree" if self.is_extra_trees else "tree"
            parts.append(f"1 {kind}" if self.n_trees == 1 else f"{self.n_trees} {kind}s")
        if self.max_depth:
            parts.append(f"depth {self.max_depth}")
        if self.min_samples_leaf > 1:
            parts.append(f"leaves of {self.min_samples_leaf}")
        parts += [f"{name}={value}" for name, value in self.settings]
        return ", ".join(parts) or "fully grown"


@dataclass
class Library:
    """A library has `fit`, and those of the other methods that its cases need.

    `fit(X, y)` takes a table, or what `bin(X, y)` returns. `fit_parquet(paths)` keeps only bins in
    memory. `fit_dask(X, y)` runs on the current client, and gives a model for rows in memory.
    `explainer(fitted)` gives a function from rows to their path-dependent SHAP values.
    """

    module: ClassVar[str]  # What `fit` imports.
    is_fasttree: ClassVar[bool] = False
    saves_with_joblib: ClassVar[bool] = False

    model: Model
    is_classification: bool
    n_threads: int
    seed: int = 0

    def predict(self, fitted: Any, X: np.ndarray) -> np.ndarray:
        """Class numbers or values."""
        return fitted.predict(X)

    def save(self, fitted: Any, path: Path) -> None:
        import joblib

        joblib.dump(fitted, path)

    def load(self, path: Path) -> Any:
        import joblib

        return joblib.load(path)

    def warm_up(self, X: np.ndarray, y: np.ndarray) -> None:
        """Pay for what only the first call does, on a few rows."""
        self.predict(self.fit(X, y), X)

    def _estimator(self, module: Any, family: str, **settings: Any) -> Any:
        task = "Classifier" if self.is_classification else "Regressor"
        return getattr(module, family + task)(
            max_depth=self.model.max_depth,
            min_samples_leaf=self.model.min_samples_leaf,
            random_state=self.seed,
            **dict(self.model.settings),
            **settings,
        )

    def _forest(self, module: Any, **settings: Any) -> Any:
        settings = {"n_estimators": self.model.n_trees, "n_jobs": self.n_threads} | settings
        family = "ExtraTrees" if self.model.is_extra_trees else "RandomForest"
        return self._estimator(module, family, **settings)


class Fasttree(Library):
    module = "fasttree"
    is_fasttree = True

    def bin(self, X: np.ndarray, y: np.ndarray) -> Any:
        import fasttree

        return fasttree.bin_table(X, n_jobs=self.n_threads)

    def make(self, **settings: Any) -> Any:
        import fasttree

        if self.model.n_trees:
            return self._forest(fasttree, **settings)
        return self._estimator(fasttree, "DecisionTree", n_jobs=self.n_threads, **settings)

    def fit(self, X: Any, y: np.ndarray) -> Any:
        return self.make().fit(X, y)

    def fit_parquet(self, paths: list[Path]) -> Any:
        return self.make().fit(paths, TARGET)

    fit_dask = fit

    def explainer(self, fitted: Any) -> Callable[[Any], Any]:
        return fitted.shap_values

    def save(self, fitted: Any, path: Path) -> None:
        fitted.save(path)

    def load(self, path: Path) -> Any:
        import fasttree

        return fasttree.load(path)


class Baseline(Fasttree):
    """Another checkout of fasttree, which `bench.run` puts on this library's path."""


class Shap(Fasttree):
    """The shap package, explaining the very forest that fasttree explains."""

    module = "shap"
    is_fasttree = False

    def explainer(self, fitted: Any) -> Callable[[Any], Any]:
        return _shap_explainer(fitted.to_sklearn())


def _shap_explainer(model: Any) -> Callable[[Any], Any]:
    import shap

    return partial(shap.TreeExplainer(model).shap_values, check_additivity=False)


class ScikitLearn(Library):
    """A frame's categories go through ordinal encoding, which counts as part of the fit."""

    module = "sklearn.ensemble"
    saves_with_joblib = True

    def fit(self, X: Any, y: np.ndarray) -> Any:
        from sklearn import compose, ensemble, pipeline, preprocessing, tree

        if self.model.n_trees:
            model = self._forest(ensemble)
        else:
            model = self._estimator(tree, "DecisionTree")
        if hasattr(X, "select_dtypes") and X.select_dtypes(exclude="number").size:
            codes = preprocessing.OrdinalEncoder(
                handle_unknown="use_encoded_value", unknown_value=np.nan
            )
            categorical = compose.make_column_selector(dtype_exclude="number")
            encoder = compose.make_column_transformer((codes, categorical), remainder="passthrough")
            model = pipeline.make_pipeline(encoder, model)
        return model.fit(X, y)

    def explainer(self, fitted: Any) -> Callable[[Any], Any]:
        return _shap_explainer(fitted)


class Intelex(Library):
    module = "sklearnex.ensemble"
    saves_with_joblib = True

    def fit(self, X: Any, y: np.ndarray) -> Any:
        from sklearnex import ensemble

        one_tree = {"n_estimators": 1, "bootstrap": False, "max_features": None}
        settings = {} if self.model.n_trees else one_tree
        forest = self._forest(ensemble, max_bins=BINS, min_bin_size=1, **settings)
        return self._accelerated(lambda: forest.fit(X, y))

    def warm_up(self, X: np.ndarray, y: np.ndarray) -> None:
        fitted = self.fit(X, y)
        self._accelerated(lambda: fitted.predict(X))

    def _accelerated(self, call: Any) -> Any:
        """Only its log tells whether it ran oneDAL or stock scikit-learn."""
        logger = logging.getLogger("sklearnex")
        log = io.StringIO()
        handlers, level = logger.handlers, logger.level
        logger.handlers = [logging.StreamHandler(log)]
        logger.setLevel(logging.INFO)
        try:
            result = call()
        finally:
            logger.handlers = handlers
            logger.setLevel(level)
        if "fallback" in log.getvalue() or "running accelerated version" not in log.getvalue():
            raise Skipped("it fell back to scikit-learn")
        return result


def _class_numbers(shares: np.ndarray) -> np.ndarray:
    """From (n_rows, n_classes) shares, or (n_rows,) of the second of two classes."""
    return shares.argmax(axis=1) if shares.ndim == 2 else (shares > 0.5).view(np.uint8)


class _Booster(Library):
    """One round of squared error. On labels 0 and 1, that grows the Gini tree."""

    def predict(self, fitted: Any, X: np.ndarray) -> np.ndarray:
        values = self._values(fitted, X)
        return _class_numbers(values) if self.is_classification else values

    def _values(self, fitted: Any, X: np.ndarray) -> np.ndarray:
        return fitted.predict(X)


class LightGBM(_Booster):
    module = "lightgbm"

    def _settings(self) -> dict[str, Any]:
        return {
            "objective": "regression",
            "learning_rate": 1,
            "max_depth": self.model.max_depth or -1,
            "num_leaves": self.model.max_leaves or 2**self.model.max_depth,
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

    def fit_dask(self, X: Any, y: Any) -> Any:
        import lightgbm

        regressor = lightgbm.DaskLGBMRegressor(
            n_estimators=1,
            learning_rate=1,
            max_depth=self.model.max_depth,
            num_leaves=2**self.model.max_depth,
            min_child_samples=self.model.min_samples_leaf,
            tree_learner="data",
            force_col_wise=True,
            verbosity=-1,
        )
        return regressor.fit(X, y).booster_

    def explainer(self, fitted: Any) -> Callable[[Any], Any]:
        return partial(fitted.predict, pred_contrib=True)

    def save(self, fitted: Any, path: Path) -> None:
        fitted.save_model(path)

    def load(self, path: Path) -> Any:
        import lightgbm

        return lightgbm.Booster(model_file=path)


class DefaultBooster(_Booster):
    """LightGBM as users run it, whatever the model: 100 rounds of 31 leaves."""

    module = "lightgbm"

    def fit(self, X: Any, y: np.ndarray) -> Any:
        import lightgbm

        settings = {"num_threads": self.n_threads, "seed": self.seed, "verbosity": -1}
        objective = "binary" if self.is_classification else "regression"
        return lightgbm.train(settings | {"objective": objective}, lightgbm.Dataset(X, y))


class XGBoost(_Booster):
    """Several outputs share one tree. With one for each class, that is the Gini tree."""

    module = "xgboost"

    def bin(self, X: np.ndarray, y: np.ndarray) -> Any:
        import xgboost

        if self.is_classification and y.ndim == 1 and y.max() > 1:
            y = np.eye(y.max() + 1, dtype=np.float32)[y]
        settings = {"max_bin": BINS, "nthread": self.n_threads, "enable_categorical": True}
        return xgboost.QuantileDMatrix(X, y, **settings)

    def _settings(self) -> dict[str, Any]:
        return {
            "tree_method": "hist",
            "learning_rate": 1,
            "reg_lambda": 0,
            "max_depth": self.model.max_depth or 0,
            "min_child_weight": self.model.min_samples_leaf,
            "max_bin": BINS,
            "seed": self.seed,
        }

    def _train(self, binned: Any, has_outputs: bool = False) -> Any:
        import xgboost

        strategy = "multi_output_tree" if has_outputs else "one_output_per_tree"
        settings = self._settings() | {"multi_strategy": strategy, "nthread": self.n_threads}
        return xgboost.train(settings, binned, 1)

    def fit(self, X: Any, y: np.ndarray) -> Any:
        import xgboost

        binned = X if isinstance(X, xgboost.DMatrix) else self.bin(X, y)
        return self._train(binned, y.ndim == 2 or (self.is_classification and y.max() > 1))

    def fit_parquet(self, paths: list[Path]) -> Any:
        import pyarrow.parquet
        import xgboost

        def read_batches() -> Iterator[Any]:
            for path in paths:
                yield from pyarrow.parquet.ParquetFile(path).iter_batches(_BATCH_ROWS)

        class Batches(xgboost.DataIter):
            def reset(self) -> None:
                self._unread = read_batches()

            def next(self, input_data: Callable[..., None]) -> bool:
                batch = next(self._unread, None)
                if batch is not None:
                    columns = [column.to_numpy() for column in batch.drop_columns(TARGET).columns]
                    input_data(data=np.array(columns).T, label=batch[TARGET].to_numpy())
                return batch is not None

        batches = Batches()
        batches.reset()
        return self._train(xgboost.QuantileDMatrix(batches, max_bin=BINS, nthread=self.n_threads))

    def fit_dask(self, X: Any, y: Any) -> Any:
        from xgboost import collective, dask

        loopback = collective.Config(tracker_host_ip="127.0.0.1")
        regressor = dask.DaskXGBRegressor(n_estimators=1, coll_cfg=loopback, **self._settings())
        return regressor.fit(X, y).get_booster()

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
    """It takes its threads from OMP_NUM_THREADS, which `bench.run` sets."""

    module = "sklearn.ensemble"
    saves_with_joblib = True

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


class Yggdrasil(Library):
    """YDF with exact splits, its default: they measured faster than its 255 bins."""

    module = "ydf"

    def _columns(self, X: Any) -> dict[str, np.ndarray]:
        import narwhals

        if isinstance(X, np.ndarray):
            return {"X": X}
        columns = narwhals.from_native(X).iter_columns()
        return {column.name: column.to_numpy() for column in columns}

    def fit(self, X: Any, y: np.ndarray) -> Any:
        import ydf

        is_forest = bool(self.model.n_trees)
        draws_features = self.is_classification and is_forest
        learner = ydf.RandomForestLearner(
            label="y",
            task=ydf.Task.CLASSIFICATION if self.is_classification else ydf.Task.REGRESSION,
            num_trees=self.model.n_trees or 1,
            bootstrap_training_dataset=is_forest,
            max_depth=self.model.max_depth + 1 if self.model.max_depth else -1,  # Its root is 1.
            min_examples=self.model.min_samples_leaf,
            num_candidate_attributes=int(X.shape[1] ** 0.5) if draws_features else -1,
            winner_take_all=False,
            compute_oob_performances=False,
            num_threads=self.n_threads,
            random_seed=self.seed,
        )
        return self._with_labels(learner.train(self._columns(X) | {"y": y}, verbose=0))

    def _with_labels(self, forest: Any) -> tuple[Any, np.ndarray | None]:
        labels = np.array(forest.label_classes(), np.int64) if self.is_classification else None
        return forest, labels

    def save(self, fitted: Any, path: Path) -> None:
        forest, _ = fitted
        path.write_bytes(forest.serialize())

    def load(self, path: Path) -> Any:
        import ydf

        return self._with_labels(ydf.deserialize_model(path.read_bytes()))

    def predict(self, fitted: Any, X: np.ndarray) -> np.ndarray:
        forest, labels = fitted
        values = forest.predict(self._columns(X), num_threads=self.n_threads)
        return values if labels is None else labels[_class_numbers(values)]


LIBRARIES: dict[str, type[Library]] = {
    OURS: Fasttree,
    BASELINE: Baseline,
    SKLEARN: ScikitLearn,
    INTELEX: Intelex,
    LIGHTGBM: LightGBM,
    BOOSTER: DefaultBooster,
    XGBOOST: XGBoost,
    HIST: HistGradientBoosting,
    YDF: Yggdrasil,
    SHAP: Shap,
}
PEERS = tuple(name for name, library in LIBRARIES.items() if not library.is_fasttree)
