"""Each estimator's fit and predictions, for fasttree alone."""

import pytest
from sklearn.base import is_classifier

import fasttree
from bench.data import REGRESSION, Generated

FAMILIES = {
    "DecisionTree": {},
    "ExtraTree": {},
    "RandomForest": {"n_estimators": 10},
    "ExtraTrees": {"n_estimators": 10},
}


@pytest.fixture(params=[f + task for task in ("Classifier", "Regressor") for f in FAMILIES])
def estimator(request):
    family = request.param.removesuffix("Classifier").removesuffix("Regressor")
    return getattr(fasttree, request.param)(random_state=0, **FAMILIES[family])


@pytest.fixture
def rows(estimator, load):
    return load(Generated(100_000, 2 if is_classifier(estimator) else REGRESSION)).split()[:2]


@pytest.mark.benchmark(group="fit")
def test_fit(warm_benchmark, estimator, rows):
    assert warm_benchmark(lambda: estimator.fit(*rows)).score(*rows) > 0.5


@pytest.mark.parametrize("n_rows", [1, 100, 100_000])
def test_predict(benchmark, estimator, rows, n_rows):
    X = rows[0][:n_rows]
    expected = estimator.fit(*rows).predict(X)
    benchmark.group = f"predict {n_rows:,} rows"
    assert (benchmark(estimator.predict, X) == expected).all()
