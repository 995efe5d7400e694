import functools

import pytest


def pytest_addoption(parser):
    parser.addoption("--scale", type=float, default=1, help="share of each table's rows to use")


@pytest.fixture(scope="session")
def load(request):
    """Gives the arrays of a table in bench.data."""
    scale = request.config.getoption("--scale")
    return functools.lru_cache(2)(lambda data: data.load(scale))


@pytest.fixture
def warm_benchmark(benchmark):
    """Times a call, after a first one that compiles."""
    return lambda call: benchmark.pedantic(call, rounds=5, warmup_rounds=1)
