"""What makes a plain estimator one of scikit-learn's: base classes, tags, routing and display.

These come last among a public class's bases, so that its own methods win.
"""

from collections.abc import Callable
from typing import Any

from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import UNUSED

# Tells meta-estimators that a method's `check_input` is nothing to route.
NOT_METADATA = {"check_input": UNUSED}


class _AsEstimator(MultiOutputMixin, BaseEstimator):
    __metadata_request__predict = NOT_METADATA
    _shows_nodes: Callable[[], bool]
    _nodes_html: Callable[[], str]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    @property
    def _repr_html_(self) -> Callable[[], str]:
        diagram = super()._repr_html_  # An AttributeError if the user has chosen plain text.
        return self._nodes_html if self._shows_nodes() else diagram

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if self._shows_nodes() and hasattr(self, "_repr_html_"):
            return {"text/plain": repr(self), "text/html": self._nodes_html()}
        return super()._repr_mimebundle_(**options)


class AsClassifier(ClassifierMixin, _AsEstimator):
    __metadata_request__predict_proba = NOT_METADATA

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class AsRegressor(RegressorMixin, _AsEstimator):
    criterion: str

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.criterion == "poisson"
        return tags
