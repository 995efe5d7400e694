"""Keep and read a constructor's arguments, without scikit-learn's `get_params`."""

import functools
import inspect
from typing import Any, Self


@functools.lru_cache
def _names(estimator: type) -> list[str]:
    return sorted(inspect.signature(estimator).parameters)


class Parameters:
    def _keep_parameters(self, arguments: dict[str, Any]) -> Self:
        """Store them as they are, as scikit-learn requires. A constructor gives its `locals()`."""
        for name, value in arguments.items():
            if name != "self":
                setattr(self, name, value)
        return self

    def _parameters(self) -> dict[str, Any]:
        estimator: type = type(self)
        return {name: getattr(self, name) for name in _names(estimator)}
