"""A newcomer's first script, after installing a wheel and in an editable install."""

import compileall
import os
import zipfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import fasttree
from bench.figures import SHORTCUT, Bytes, Figures, Ratio
from bench.measures.processes import CACHE_SHORTCUT, cold_and_warm, run_python
from bench.trial import Trial, best_time


def first_script(trial: Trial, installed: Path | None = None) -> Figures:
    """`bench.first_script` twice, from an empty cache. By default it imports the checkout."""
    script = Path(__file__).parents[1] / "first_script.py"
    path = {"PYTHONPATH": str(installed)} if installed else {}

    def run(env: Mapping[str, str] = os.environ) -> bytes:
        return run_python("-P", script, env={**env, **path})

    (first, _), (second, _) = cold_and_warm(run, trial.is_smoke)
    figures = {"first run": first, "second run": second, "first over second": Ratio(first / second)}
    return figures | CACHE_SHORTCUT if trial.is_smoke else figures


def wheel(trial: Trial) -> Figures:
    """The build uses this environment, so its time leaves out fetching the dependencies."""
    folder = trial.folder / "wheel"
    build = partial(
        run_python,
        *("-m", "hatchling", "build", "--target", "wheel", "--directory", folder),
        cwd=Path(fasttree.__file__).parents[1],
        env=os.environ | {"FASTTREE_SKIP_COMPILE": str(int(trial.is_smoke))},
    )
    seconds, _ = best_time(build)
    (path,) = folder.glob("*.whl")
    figures = {"building": seconds, "size": Bytes(path.stat().st_size)}
    if trial.is_smoke:
        return figures | {SHORTCUT: "The wheel was built without kernels, and was not run."}
    with zipfile.ZipFile(path) as archive:
        archive.extractall(folder / "installed")
    compileall.compile_dir(folder / "installed", quiet=1)  # As pip does.
    return figures | first_script(trial, folder / "installed")
