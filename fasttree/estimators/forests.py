"""The four forests."""

from fasttree.estimators import plain, trees
from fasttree.estimators.docstrings import documented
from fasttree.estimators.protocol import AsClassifier, AsRegressor


@documented
class RandomForestClassifier(plain.RandomForestClassifier, AsClassifier):
    """Classification trees on bootstrap samples, whose class shares are averaged."""

    _tree_class = trees.DecisionTreeClassifier


@documented
class RandomForestRegressor(plain.RandomForestRegressor, AsRegressor):
    """Regression trees on bootstrap samples, whose predictions are averaged."""

    _tree_class = trees.DecisionTreeRegressor


@documented
class ExtraTreesClassifier(plain.ExtraTreesClassifier, AsClassifier):
    """Classification trees with random thresholds, whose class shares are averaged."""

    _tree_class = trees.ExtraTreeClassifier


@documented
class ExtraTreesRegressor(plain.ExtraTreesRegressor, AsRegressor):
    """Regression trees with random thresholds, whose predictions are averaged."""

    _tree_class = trees.ExtraTreeRegressor
