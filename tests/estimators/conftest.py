import numpy as np
import pytest

import fasttree

CLASSES = [name for name in fasttree.__all__ if name.endswith(("Classifier", "Regressor"))]
CLASSES = [name for name in CLASSES if "Quantile" not in name]  # They have tests of their own.


@pytest.fixture
def data():
    """Rows that float32 holds exactly, and whole targets that suit classifiers and regressors."""
    random = np.random.default_rng(0)
    X = random.normal(size=(300, 5)).astype(np.float32).astype(np.float64)
    return X, np.digitize(X[:, 0] + X[:, 1] * X[:, 2] + random.normal(0, 0.3, 300), [-0.5, 1])


def small(name):
    model = getattr(fasttree, name)(random_state=0)
    return model.set_params(n_estimators=6) if hasattr(model, "n_estimators") else model


@pytest.fixture(params=CLASSES)
def model(request):
    return small(request.param)


@pytest.fixture(params=[name for name in CLASSES if "Forest" in name or "Trees" in name])
def forest(request):
    return small(request.param)
