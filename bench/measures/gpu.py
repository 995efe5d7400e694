"""The GPU back end beside the CPU's. It needs no network and no peers."""

import statistics
import subprocess
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import fasttree
from bench.figures import SHORTCUT, Figures, Lead, Seconds
from bench.libraries import Skipped
from bench.trial import Trial, best_time
from fasttree.datasets import make_table

SANITIZED_TESTS = (
    "tests/gpu/test_growth.py::test_large_nodes_search_on_past_constant_features[gpu]",
    "tests/gpu/test_growth.py::test_trees_and_histograms_in_several_batches[gpu-4]",
    "tests/gpu/test_growth.py::test_tables_of_many_chunks[gpu-4]",
    "tests/gpu/test_growth.py::test_histograms_larger_than_shared_memory[gpu-3-20000]",
    "tests/gpu/test_growth.py::test_extra_features_together[gpu-9]",
    "tests/gpu/test_growth.py::test_thousands_of_levels[gpu-3000-20000-5]",
    "tests/gpu/test_inside_bins.py::test_random_tables[gpu-0]",
    "tests/gpu/test_inside_bins.py::test_random_tables[gpu-512]",
    "tests/gpu/test_estimators.py::test_every_class_fits_and_predicts_as_on_the_cpu"
    "[gpu-ExtraTrees-Classifier]",
)


def check_gpu(n_cores: int) -> None:
    """Run the GPU's tests, then the sanitizer's tools side by side. Exit if any of them fails."""
    root = Path(__file__).parents[2]
    pytest = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-p", "no:benchmark"]
    tests = ["tests/gpu", "--ignore=tests/gpu/test_compile.py", "-k", "not emulator"]
    if subprocess.call([*pytest, "-n", str(min(12, n_cores)), *tests], cwd=root):
        sys.exit("The GPU's tests failed.")
    sanitizers = []
    for tool in ("memcheck", "racecheck", "synccheck"):
        sanitizer = ["compute-sanitizer", f"--tool={tool}", "--error-exitcode=1"]
        sanitizers.append(subprocess.Popen([*sanitizer, *pytest, *SANITIZED_TESTS], cwd=root))
    statuses = [process.wait() for process in sanitizers]
    if any(statuses):
        sys.exit("compute-sanitizer found faults.")


class _Gpu(NamedTuple):
    backend: str
    upload: Callable[[np.ndarray], Any]
    download: Callable[[Any], np.ndarray]
    synchronize: Callable[[], None]
    remarks: Figures


def _find_gpu(trial: Trial) -> _Gpu:
    try:
        import cupy

        properties = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)
    except (ImportError, RuntimeError) as error:
        if not trial.is_smoke:
            raise Skipped("it needs CuPy and a GPU") from error
        shortcut = "The CPU back end stood in for the GPU's, which needs CuPy and a GPU."
        return _Gpu("cpu", np.asarray, np.asarray, lambda: None, {SHORTCUT: shortcut})
    name = f"{properties['name'].decode()}, CuPy {cupy.__version__}"
    synchronize = cupy.cuda.runtime.deviceSynchronize
    return _Gpu("cuda", cupy.asarray, cupy.asnumpy, synchronize, {"device": name})


def _compare(
    trial: Trial,
    gpu: _Gpu,
    on_gpu: Callable[[], Any],
    on_cpu: Callable[[int], Any],
    score: Callable[[Any], float],
) -> Figures:
    """Median times. `on_cpu` takes a number of threads. Both results must have the same score."""

    def median_seconds(call: Callable[[], Any], n_runs: int) -> Seconds:
        def finished_call() -> None:
            call()
            gpu.synchronize()

        n_runs = 1 if trial.is_smoke else n_runs
        return statistics.median(best_time(finished_call)[0] for _ in range(n_runs))

    n_threads = trial.library.n_threads
    gpu_score, cpu_score = score(on_gpu()), score(on_cpu(n_threads))  # These also warm up.
    if abs(gpu_score - cpu_score) > 1e-12:
        raise AssertionError(f"The CPU's score is {cpu_score}, and the GPU's {gpu_score}.")
    figures = {
        "GPU": median_seconds(on_gpu, 7),
        "CPU": median_seconds(lambda: on_cpu(n_threads), 3),
        "one core": median_seconds(lambda: on_cpu(1), 1),
    }
    figures["CPU speed-up"] = Lead(figures["one core"] / figures["CPU"])
    return figures | {"score": gpu_score} | gpu.remarks


def fit(trial: Trial, from_bins: bool = False) -> Figures:
    """With `from_bins`, the bins and the targets are on the GPU before the clock starts."""
    gpu = _find_gpu(trial)
    X, y, X_test, y_test = trial.arrays.split()
    gpu_X, gpu_y = X, y
    if from_bins:
        gpu_X, gpu_y = fasttree.bin_table(X, backend=gpu.backend), gpu.upload(y)
        X = fasttree.bin_table(X)
    return _compare(
        trial,
        gpu,
        lambda: trial.library.make(backend=gpu.backend).fit(gpu_X, gpu_y),
        lambda n_threads: replace(trial.library, n_threads=n_threads).fit(X, y),
        lambda model: model.score(X_test, y_test),
    )


def predict(trial: Trial) -> Figures:
    gpu = _find_gpu(trial)
    forest = trial.library.make(backend=gpu.backend).fit(*trial.training_rows())
    X, y = make_table(trial.scaled(2_000_000), "classification", seed=2)
    gpu_X = gpu.upload(X)
    return _compare(
        trial,
        gpu,
        lambda: forest.set_params(backend=gpu.backend).predict_proba(gpu_X),
        lambda n_threads: forest.set_params(backend="cpu", n_jobs=n_threads).predict_proba(X),
        lambda shares: float(np.mean(gpu.download(shares).argmax(axis=1) == y)),
    )
