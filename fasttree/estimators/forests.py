"""The four forests."""

from numpy.typing import ArrayLike

from fasttree.estimators import trees
from fasttree.estimators.attributes import ForestClassifierAttributes, ForestRegressorAttributes
from fasttree.estimators.base_forest import BaseForest
from fasttree.estimators.docstrings import documented
from fasttree.estimators.recursion import TakesRecursion
from fasttree.estimators.tasks import Classifier, Regressor
from fasttree.model.kinds import MODEL_KINDS
from fasttree.public import pickled_by_public_name
from fasttree.training.monotonic import Directions
from fasttree.training.out_of_bag import Metric
from fasttree.training.params import Seed
from fasttree.training.pools import ClassSamples
from fasttree.training.weights import ClassWeight


@pickled_by_public_name
@documented
class RandomForestClassifier(
    Classifier, BaseForest[trees.DecisionTreeClassifier], ForestClassifierAttributes
):
    """Classification trees on bootstrap samples, whose class shares are averaged."""

    _model_kind = MODEL_KINDS["RandomForestClassifier"]
    _tree_class = trees.DecisionTreeClassifier
    _is_joinable = True

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: int | float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: bool | Metric = False,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: ClassWeight = None,
        ccp_alpha: float = 0.0,
        max_samples: int | float | None = None,
        monotonic_cst: Directions = None,
        categorical_features: ArrayLike | None = "from_dtype",
        max_bins: int | str = "auto",
        backend: str = "auto",
        replace: bool = True,
        class_samples: ClassSamples = None,
    ) -> None:
        self._store_settings(locals())


@pickled_by_public_name
@documented
class RandomForestRegressor(
    Regressor, BaseForest[trees.DecisionTreeRegressor], TakesRecursion, ForestRegressorAttributes
):
    """Regression trees on bootstrap samples, whose predictions are averaged."""

    _model_kind = MODEL_KINDS["RandomForestRegressor"]
    _tree_class = trees.DecisionTreeRegressor
    _is_joinable = True

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 1,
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
class ExtraTreesClassifier(
    Classifier, BaseForest[trees.ExtraTreeClassifier], ForestClassifierAttributes
):
    """Classification trees with random thresholds, whose class shares are averaged."""

    _model_kind = MODEL_KINDS["ExtraTreesClassifier"]
    _tree_class = trees.ExtraTreeClassifier
    _is_joinable = True

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: int | float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: bool | Metric = False,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: ClassWeight = None,
        ccp_alpha: float = 0.0,
        max_samples: int | float | None = None,
        monotonic_cst: Directions = None,
        categorical_features: ArrayLike | None = "from_dtype",
        max_bins: int | str = "auto",
        backend: str = "auto",
        replace: bool = True,
        class_samples: ClassSamples = None,
    ) -> None:
        self._store_settings(locals())


@pickled_by_public_name
@documented
class ExtraTreesRegressor(
    Regressor, BaseForest[trees.ExtraTreeRegressor], ForestRegressorAttributes
):
    """Regression trees with random thresholds, whose predictions are averaged."""

    _model_kind = MODEL_KINDS["ExtraTreesRegressor"]
    _tree_class = trees.ExtraTreeRegressor
    _is_joinable = True

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 1,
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
