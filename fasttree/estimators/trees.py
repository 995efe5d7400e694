"""The four single trees."""

from fasttree.estimators import plain
from fasttree.estimators.docstrings import documented
from fasttree.estimators.protocol import NOT_METADATA, AsClassifier, AsRegressor


@documented
class DecisionTreeClassifier(plain.DecisionTreeClassifier, AsClassifier):
    """A classification tree (CART), grown on histograms."""

    __metadata_request__fit = NOT_METADATA


@documented
class DecisionTreeRegressor(plain.DecisionTreeRegressor, AsRegressor):
    """A regression tree (CART), grown on histograms."""

    __metadata_request__fit = NOT_METADATA


@documented
class ExtraTreeClassifier(plain.ExtraTreeClassifier, DecisionTreeClassifier):
    """A classification tree that tries one random threshold for each feature."""


@documented
class ExtraTreeRegressor(plain.ExtraTreeRegressor, DecisionTreeRegressor):
    """A regression tree that tries one random threshold for each feature."""
