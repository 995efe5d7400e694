"""The two quantile forests."""

from numpy.typing import ArrayLike

from fasttree.estimators import forests
from fasttree.estimators.base_quantile_forest import BaseQuantileForest, Quantiles
from fasttree.estimators.docstrings import documented
from fasttree.model.kinds import MODEL_KINDS
from fasttree.public import pickled_by_public_name
from fasttree.training.monotonic import Directions
from fasttree.training.out_of_bag import Metric
from fasttree.training.params import Seed


@pickled_by_public_name
@documented
class RandomForestQuantileRegressor(BaseQuantileForest):
    """A random forest that keeps its training targets, and predicts their quantiles."""

    _model_kind = MODEL_KINDS["RandomForestQuantileRegressor"]
    _mean_class = forests.RandomForestRegressor
    _tree_class = _mean_class._tree_class

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        default_quantiles: Quantiles = 0.5,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 1,
        max_samples_leaf: int | float | None = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: int | float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: bool | Metric = False,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: int | float | None = None,
        monotonic_cst: Directions = None,
        categorical_features: ArrayLike | None = "from_dtype",
        max_bins: int | str = "auto",
        backend: str = "auto",
        replace: bool = True,
    ) -> None:
        self._store_settings(locals())


@pickled_by_public_name
@documented
class ExtraTreesQuantileRegressor(BaseQuantileForest):
    """A forest of extra trees that keeps its training targets, and predicts their quantiles."""

    _model_kind = MODEL_KINDS["ExtraTreesQuantileRegressor"]
    _mean_class = forests.ExtraTreesRegressor
    _tree_class = _mean_class._tree_class

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        default_quantiles: Quantiles = 0.5,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 1,
        max_samples_leaf: int | float | None = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: int | float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: bool | Metric = False,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: int | float | None = None,
        monotonic_cst: Directions = None,
        categorical_features: ArrayLike | None = "from_dtype",
        max_bins: int | str = "auto",
        backend: str = "auto",
        replace: bool = True,
    ) -> None:
        self._store_settings(locals())
