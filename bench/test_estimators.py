"""Each estimator, and the comparison's generated workloads, for fasttree alone."""

import pytest
from sklearn.base import is_classifier

import fasttree
from bench import measures
from bench.data import Generated
from bench.libraries import Fasttree
from bench.workloads import all_suites
from fasttree.threads import count_threads

WORKLOADS = [
    pytest.param(workload, id=workload.name, marks=pytest.mark.benchmark(group=name))
    for name, suite in all_suites().items()
    if suite.measure in (measures.fit, measures.forest)
    for workload in suite.workloads
]
FAMILIES = {
    "DecisionTree": {},
    "ExtraTree": {},
    "RandomForest": {"n_estimators": 10},
    "ExtraTrees": {"n_estimators": 10},
}


@pytest.mark.parametrize("workload", WORKLOADS)
def test_workload(warm_benchmark, load, workload):
    arrays = load(workload.data)
    X, y, _, _ = arrays.split()
    library = Fasttree(workload.model, arrays.classes, count_threads(None))
    assert warm_benchmark(lambda: library.fit(X, y)).n_features_in_ == X.shape[1]


@pytest.fixture(params=[f + task for task in ("Classifier", "Regressor") for f in FAMILIES])
def estimator(request):
    family = request.param.removesuffix("Classifier").removesuffix("Regressor")
    return getattr(fasttree, request.param)(random_state=0, **FAMILIES[family])


@pytest.fixture
def rows(estimator, load):
    return load(Generated(100_000, 2 if is_classifier(estimator) else 0)).split()[:2]


@pytest.mark.benchmark(group="fit")
def test_fit(warm_benchmark, estimator, rows):
    assert warm_benchmark(lambda: estimator.fit(*rows)).score(*rows) > 0.5


@pytest.mark.parametrize("n_rows", [1, 100, 100_000])
def test_predict(benchmark, estimator, rows, n_rows):
    X = rows[0][:n_rows]
    expected = estimator.fit(*rows).predict(X)
    benchmark.group = f"predict {n_rows:,} rows"
    assert (benchmark(estimator.predict, X) == expected).all()
