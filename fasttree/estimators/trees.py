"""The four single trees."""

from numpy.typing import ArrayLike

from fasttree.estimators.base_tree import BaseTree
from fasttree.estimators.docstrings import documented
from fasttree.estimators.recursion import TakesRecursion
from fasttree.estimators.tasks import Classifier, Regressor
from fasttree.model.kinds import MODEL_KINDS
from fasttree.public import pickled_by_public_name
from fasttree.training.monotonic import Directions
from fasttree.training.params import Seed
from fasttree.training.weights import ClassWeight


@pickled_by_public_name
@documented
class DecisionTreeClassifier(Classifier, BaseTree):
    """A classification tree (CART), grown on histograms."""

    _model_kind = MODEL_KINDS["DecisionTreeClassifier"]

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: int | float | str | None = None,
        random_state: Seed = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: ClassWeight = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: Directions = None,
        categorical_features: ArrayLike | None = "from_dtype",
        max_bins: int | str = "auto",
        backend: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self._store_settings(locals())


@pickled_by_public_name
@documented
class DecisionTreeRegressor(Regressor, BaseTree, TakesRecursion):
    """A regression tree (CART), grown on histograms."""

    _model_kind = MODEL_KINDS["DecisionTreeRegressor"]

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: int | float | str | None = None,
        random_state: Seed = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        monotonic_cst: Directions = None,
        categorical_features: ArrayLike | None = "from_dtype",
        max_bins: int | str = "auto",
        backend: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self._store_settings(locals())


@pickled_by_public_name
@documented
class ExtraTreeClassifier(DecisionTreeClassifier):
    """A classification tree that tries one random threshold for each feature."""

    _model_kind = MODEL_KINDS["ExtraTreeClassifier"]

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "random",
        max_depth: int | None = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: int | float | str | None = "sqrt",
        random_state: Seed = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: ClassWeight = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: Directions = None,
        categorical_features: ArrayLike | None = "from_dtype",
        max_bins: int | str = "auto",
        backend: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self._store_settings(locals())


@pickled_by_public_name
@documented
class ExtraTreeRegressor(DecisionTreeRegressor):
    """A regression tree that tries one random threshold for each feature."""

    _model_kind = MODEL_KINDS["ExtraTreeRegressor"]

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "random",
        max_depth: int | None = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: int | float | str | None = 1.0,
        random_state: Seed = None,
        min_impurity_decrease: float = 0.0,
        max_leaf_nodes: int | None = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: Directions = None,
        categorical_features: ArrayLike | None = "from_dtype",
        max_bins: int | str = "auto",
        backend: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self._store_settings(locals())
