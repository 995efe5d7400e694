"""The eight estimators without scikit-learn's base classes, which take a second to import.

They fit, predict and save, which is all that `fasttree fit` needs. The public classes of the same
names, in `trees.py` and `forests.py`, add the rest.
"""

from numpy.typing import ArrayLike

from fasttree.estimators.base import Classifier, Regressor
from fasttree.estimators.base_forest import BaseForest, ForestClassifier
from fasttree.estimators.base_tree import BaseTree
from fasttree.training.out_of_bag import Metric
from fasttree.training.params import Directions, Seed
from fasttree.training.weights import ClassWeight


class DecisionTreeClassifier(Classifier, BaseTree):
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
        categorical_features: ArrayLike = "from_dtype",
        max_bins: int | str = "auto",
        backend: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self._keep_parameters(locals())


class DecisionTreeRegressor(Regressor, BaseTree):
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
        categorical_features: ArrayLike = "from_dtype",
        max_bins: int | str = "auto",
        backend: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self._keep_parameters(locals())


class ExtraTreeClassifier(DecisionTreeClassifier):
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
        categorical_features: ArrayLike = "from_dtype",
        max_bins: int | str = "auto",
        backend: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self._keep_parameters(locals())


class ExtraTreeRegressor(DecisionTreeRegressor):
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
        categorical_features: ArrayLike = "from_dtype",
        max_bins: int | str = "auto",
        backend: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self._keep_parameters(locals())


class RandomForestClassifier(ForestClassifier):
    _tree_class = DecisionTreeClassifier
    _splitter = "best"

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
        categorical_features: ArrayLike = "from_dtype",
        max_bins: int | str = "auto",
        backend: str = "auto",
    ) -> None:
        self._keep_parameters(locals())


class RandomForestRegressor(Regressor, BaseForest):
    _tree_class = DecisionTreeRegressor
    _splitter = "best"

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
        categorical_features: ArrayLike = "from_dtype",
        max_bins: int | str = "auto",
        backend: str = "auto",
    ) -> None:
        self._keep_parameters(locals())


class ExtraTreesClassifier(ForestClassifier):
    _tree_class = ExtraTreeClassifier
    _splitter = "random"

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
        categorical_features: ArrayLike = "from_dtype",
        max_bins: int | str = "auto",
        backend: str = "auto",
    ) -> None:
        self._keep_parameters(locals())


class ExtraTreesRegressor(Regressor, BaseForest):
    _tree_class = ExtraTreeRegressor
    _splitter = "random"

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
        categorical_features: ArrayLike = "from_dtype",
        max_bins: int | str = "auto",
        backend: str = "auto",
    ) -> None:
        self._keep_parameters(locals())
