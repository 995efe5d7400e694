"""Time the GPU back end beside the CPU's on generated tables: `python -m bench.gpu`.

It needs no network and no peers. `--check` first runs the tests on the card, and a sample of them
under compute-sanitizer.
"""

import argparse
import statistics
import subprocess
import sys
import time

import cupy
import numpy as np

import fasttree
from fasttree.datasets import make_table
from fasttree.threads import count_threads

FOREST = {"n_estimators": 100, "max_depth": 16, "max_bins": 128, "random_state": 0}
SANITIZED = (
    "tests/gpu/test_growth.py::test_large_nodes_search_on_past_constant_features[card]",
    "tests/gpu/test_growth.py::test_trees_and_histograms_in_several_batches[card-4]",
    "tests/gpu/test_growth.py::test_tables_of_many_chunks[card-4]",
    "tests/gpu/test_growth.py::test_histograms_larger_than_shared_memory[card-3-20000]",
    "tests/gpu/test_growth.py::test_extra_features_together[card-9]",
    "tests/gpu/test_growth.py::test_thousands_of_levels[card-5]",
    "tests/gpu/test_estimators.py::test_every_class_fits_and_predicts_as_on_the_cpu"
    "[card-ExtraTrees-Classifier]",
)


def check():
    """Run the card's tests, then the sanitizer's tools side by side; fail if any of them does."""
    pytest = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-p", "no:benchmark"]
    files = ["tests/gpu/test_growth.py", "tests/gpu/test_estimators.py"]
    workers = ["-n", str(min(12, count_threads(None)))]
    subprocess.run([*pytest, *workers, *files, "-k", "not emulator"], check=True)
    runs = [
        subprocess.Popen(
            ["compute-sanitizer", f"--tool={tool}", "--error-exitcode=1", *pytest, *SANITIZED],
        )
        for tool in ("memcheck", "racecheck", "synccheck")
    ]
    if any([run.wait() for run in runs]):
        sys.exit("compute-sanitizer found faults.")


def timed(work, repeats):
    """The last result, and the median seconds of `repeats` runs."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        cupy.cuda.runtime.deviceSynchronize()
        seconds.append(time.perf_counter() - start)
    return result, statistics.median(seconds)


def compare(name, on_gpu, on_cpu, score):
    """Print a row. `on_cpu` takes a number of threads; both back ends run once to warm up."""
    on_gpu()
    gpu_result, gpu = timed(on_gpu, 7)
    on_cpu(None)
    cpu_result, cpu = timed(lambda: on_cpu(None), 3)
    _, one_core = timed(lambda: on_cpu(1), 1)
    times = " | ".join(f"{1000 * seconds:,.1f}" for seconds in (gpu, cpu, one_core))
    own, other = score(gpu_result), score(cpu_result)
    print(f"| {name} | {times} | {one_core / cpu:.1f} | {own:.4f} |", flush=True)
    if abs(own - other) > 1e-12:
        sys.exit(f"The CPU's score is {other}, and the GPU's {own}.")
    return gpu_result


def compare_fits(name, kind, settings, task, n_rows, *, on_device=False):
    X, y = make_table(n_rows, task)
    test = make_table(200_000, task, seed=1)
    gpu_X, gpu_y = X, y
    if on_device:
        X, gpu_X = fasttree.bin_table(X), fasttree.bin_table(X, backend="cuda")
        gpu_y = cupy.asarray(y)
    return compare(
        name,
        lambda: kind(backend="cuda", **settings).fit(gpu_X, gpu_y),
        lambda n_jobs: kind(n_jobs=n_jobs, **settings).fit(X, y),
        lambda model: model.score(*test),
    )


def compare_predictions(forest, n_rows):
    X, y = make_table(n_rows, "classification", seed=2)
    rows = cupy.asarray(X)
    compare(
        f"predict {n_rows:,} rows with that forest, rows on the card",
        lambda: forest.set_params(backend="cuda").predict_proba(rows),
        lambda n_jobs: forest.set_params(backend="cpu", n_jobs=n_jobs).predict_proba(X),
        lambda shares: np.mean(cupy.asnumpy(shares).argmax(axis=1) == y),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="run the tests and the sanitizer too")
    if parser.parse_args().check:
        check()
    card = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"].decode()
    print(f"{card}, CuPy {cupy.__version__}, {count_threads(None)} CPU cores\n")
    print("| Work | GPU, ms | CPU, ms | One core, ms | CPU speed-up | Score on both |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    forest = compare_fits(
        "1M rows, 100 trees, depth 16, 128 bins, two classes, from host arrays",
        *(fasttree.RandomForestClassifier, FOREST, "classification", 1_000_000),
    )
    compare_predictions(forest, 2_000_000)
    for kind, task in (
        (fasttree.DecisionTreeClassifier, "classification"),
        (fasttree.DecisionTreeRegressor, "regression"),
    ):
        name = f"10M rows, one tree of depth 10, {task}, bins and targets on the card"
        settings = {"max_depth": 10, "random_state": 0}
        compare_fits(name, kind, settings, task, 10_000_000, on_device=True)
    compare_fits(
        "200,000 rows, 32 fully grown regression trees, all features, from host arrays",
        fasttree.RandomForestRegressor,
        *({"n_estimators": 32, "random_state": 0}, "regression", 200_000),
    )


if __name__ == "__main__":
    main()
