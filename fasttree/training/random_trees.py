"""Trees that split at random: extra trees that try one feature, on targets that are noise."""

from typing import Any

import numpy as np

from fasttree.model.kinds import MODEL_KINDS, ModelSpec
from fasttree.model.model import Model
from fasttree.training.executor import FitInput, LocalExecutor
from fasttree.training.forest import fit_forest
from fasttree.training.params import forest_seeds


def as_extra_trees(spec: ModelSpec, **settings: Any) -> ModelSpec:
    """The extra trees that grow the forest of `spec`. `settings` take the place of its own."""
    kind = MODEL_KINDS["ExtraTreesRegressor"]
    shared = {name: spec.settings.get(name, default) for name, default in kind.defaults.items()}
    return ModelSpec(kind, shared | {"max_features": 1} | settings, spec.name)


def fit_embedding(spec: ModelSpec, X: Any, sample_weight: Any, earlier: Model | None) -> Model:
    """Grow random trees on all rows."""

    class NoiseExecutor(LocalExecutor):
        """It makes up the targets, since the number of rows is known only once X is open."""

        def read_numbers(self, y: Any) -> np.ndarray:
            (seed,) = forest_seeds(spec.settings["random_state"], 1)
            return np.random.RandomState(seed).random_sample(len(self.table))

    fit_input = FitInput(X, None, sample_weight, NoiseExecutor)
    return fit_forest(as_extra_trees(spec), fit_input, earlier)[0]
