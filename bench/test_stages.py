"""The engine's stages, one at a time, on a million generated rows."""

import functools

import joblib
import numpy as np
import pytest

import fasttree
from bench.data import REGRESSION, Generated
from bench.libraries import Fasttree, Model

N_ROWS = 1_000_000
MODELS = [Model(max_depth=8), Model(max_depth=12), Model(), Model(n_trees=4)]
LAYOUTS = {
    "float32": np.asarray,
    "float64": functools.partial(np.asarray, dtype=np.float64),
    "column-major": np.asfortranarray,
}


@pytest.fixture(scope="module", params=[2, REGRESSION], ids=["classes", "regression"])
def arrays(request, load):
    return load(Generated(N_ROWS, request.param))


@pytest.fixture(scope="module")
def binned(arrays):
    X, y, _, _ = arrays.split()
    return fasttree.bin_table(X), y


@pytest.mark.benchmark(group="bin_table")
@pytest.mark.parametrize("max_bins", [255, 4096])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_bin_table(warm_benchmark, load, layout, max_bins):
    X = LAYOUTS[layout](load(Generated(N_ROWS)).split()[0])
    assert warm_benchmark(lambda: fasttree.bin_table(X, max_bins)).shape == X.shape


@pytest.mark.benchmark(group="growth")
@pytest.mark.parametrize("model", MODELS, ids=str)
def test_growth(warm_benchmark, arrays, binned, model):
    library = Fasttree(model, arrays.is_classification, joblib.cpu_count())
    assert warm_benchmark(lambda: library.fit(*binned)).score(*binned) > 0.3


@pytest.mark.benchmark(group="predict")
@pytest.mark.parametrize("model", MODELS, ids=str)
def test_predict(warm_benchmark, arrays, binned, model):
    fitted = Fasttree(model, arrays.is_classification, joblib.cpu_count()).fit(*binned)
    assert warm_benchmark(lambda: fitted.predict(arrays.X)).shape == arrays.y.shape


@pytest.mark.benchmark(group="histograms")
def test_histograms(warm_benchmark, arrays, binned):
    criterion = "gini" if arrays.is_classification else "squared_error"
    histograms = warm_benchmark(lambda: fasttree.histograms(*binned, criterion=criterion))
    assert histograms[0].count.sum() == arrays.n_train
