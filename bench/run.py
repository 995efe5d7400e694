"""Run cases. Each library has a process to itself, and only one process works at a time."""

import importlib.util
import os
import pickle
import shutil
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from bench.data import Data, Real, write_stand_ins
from bench.figures import MAX_SECONDS, Figures, Gap, GapKind, Outcomes, best_peer, figures_of, show
from bench.libraries import BASELINE, LIBRARIES, OURS, Skipped
from bench.suite import Case, Column, Suite, lead
from bench.trial import Trial

ROOT = Path(__file__).resolve().parents[1]
_MAX_SMOKE_TREES = 10
_THREAD_VARIABLES = ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "POLARS_MAX_THREADS")


class Settings(NamedTuple):
    """What the command line chose. `data` is the folder of real tables."""

    n_threads: int
    peers: tuple[str, ...]
    scale: float = 1
    data: Path | None = None
    baseline: Path | None = None
    is_smoke: bool = False


class Job(NamedTuple):
    """A case to run, and its outcomes so far."""

    suite: Suite
    case: Case
    outcomes: Outcomes

    def figures(self, library: str) -> Figures:
        return figures_of(self.outcomes, library)

    def value(self, column: Column) -> float | str | None:
        return column.value(self.outcomes)

    @property
    def lead(self) -> float | None:
        """Over the fastest peer."""
        return self.value(lead("", "seconds"))


def package_of(library: str) -> str:
    return LIBRARIES[library].module.partition(".")[0]


class _Worker:
    """A `bench.worker` process. It starts on first use, and again after a crash."""

    def __init__(self, checkout: Path, folder: Path, environment: dict[str, str]) -> None:
        # Every checkout has a package `bench`. The copy of this one in `folder` comes first.
        folders = [folder, checkout, checkout / "kernels", environment.get("PYTHONPATH")]
        path = os.pathsep.join(str(entry) for entry in folders if entry)
        self._environment = environment | {"PYTHONPATH": path}
        self._command = [sys.executable, "-m", "bench.worker", checkout]
        self._folder = folder
        self._process: subprocess.Popen | None = None

    def measure(self, case: Case, trial: Trial) -> Figures | Gap:
        if self._process is None:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            self._process = subprocess.Popen(
                self._command, cwd=self._folder, env=self._environment, **pipes
            )
        try:
            pickle.dump((partial(case.measure, **case.options), trial), self._process.stdin)
            self._process.stdin.flush()
            return pickle.load(self._process.stdout)
        except (EOFError, BrokenPipeError):
            return Gap(GapKind.FAILED, f"its process ended with status {self.close()}")

    def close(self) -> int:
        """End the process, and return its exit status."""
        process, self._process = self._process, None
        if process is None:
            return 0
        process.communicate()
        return process.returncode


class Runner:
    """Runs jobs, keeping their tables and files in an empty `folder`."""

    def __init__(self, settings: Settings, folder: Path) -> None:
        self.settings = settings
        self._folder = folder
        # For each table, its file and whether it has classes.
        self._tables: dict[Data | Real | None, tuple[Path | None, bool]] = {None: (None, True)}
        self._real_tables = settings.data
        if settings.is_smoke and not settings.data:
            self._real_tables = folder
            write_stand_ins(folder)
        shutil.copytree(ROOT / "bench", folder / "bench")
        self._environment = os.environ | dict.fromkeys(_THREAD_VARIABLES, str(settings.n_threads))
        if settings.is_smoke:
            # On a busy machine, the peers' spinning threads would take seconds over a tiny fit.
            self._environment["OMP_WAIT_POLICY"] = "passive"
            self._environment["PYTHONWARNINGS"] = "ignore:The number of unique classes"
        elif sys.dont_write_bytecode:
            # Commands must start from cached bytecode, as they do after pip's install.
            self._environment["PYTHONDONTWRITEBYTECODE"] = ""
            self._environment["PYTHONPYCACHEPREFIX"] = str(folder / "bytecode")

    def run(self, jobs: list[Job]) -> None:
        """Fill in the jobs' outcomes: fasttree's, and then those of one peer after another."""
        peers = dict.fromkeys(peer for job in jobs for peer in job.case.peers)
        for library in (OURS, *(peer for peer in peers if peer in self.settings.peers)):
            # A worker either forks for every job or for none.
            with self._worker(library) as plain, self._worker(library) as forking:
                for job in jobs:
                    if library in (OURS, *job.case.peers):
                        time_limit = self._time_limit(job, library)
                        worker = plain if time_limit is None else forking
                        self._measure(worker, job, library, time_limit)

    def run_pairs(self, jobs: list[Job], round_number: int) -> None:
        """Fill in the outcomes of fasttree and the baseline, which take turns at going first."""
        with self._worker(OURS) as ours, self._worker(BASELINE) as baseline:
            for number, job in enumerate(jobs, round_number):
                turns = [(ours, OURS), (baseline, BASELINE)]
                for worker, library in reversed(turns) if number % 2 else turns:
                    self._measure(worker, job, library)

    def _worker(self, library: str) -> closing[_Worker]:
        checkout = self.settings.baseline if library == BASELINE else ROOT
        return closing(_Worker(checkout, self._folder, self._environment))

    def _time_limit(self, job: Job, library: str) -> float | None:
        if library == OURS or not job.suite.is_matrix:
            return None
        fastest = best_peer(job.outcomes, "seconds")
        if fastest is None or self.settings.is_smoke:
            return MAX_SECONDS
        # More than the time to beat, since a peer's first call is not its best.
        return min(MAX_SECONDS, 1.2 * job.outcomes[fastest]["seconds"] + 0.05)

    def _measure(
        self, worker: _Worker, job: Job, library: str, time_limit: float | None = None
    ) -> None:
        try:
            outcome = worker.measure(job.case, self._trial(job, library, time_limit))
        except Skipped as reason:
            outcome = Gap(GapKind.SKIPPED, str(reason))
        job.outcomes[library] = outcome
        figures = ", ".join(f"{name} {show(value)}" for name, value in job.figures(library).items())
        print(f"  {library}, {job.case.name}: {figures or outcome.reason}", file=sys.stderr)

    def _trial(self, job: Job, library: str, time_limit: float | None) -> Trial:
        if not importlib.util.find_spec(package_of(library)):
            raise Skipped(f"{package_of(library)} is not installed")
        settings, case = self.settings, job.case
        arrays_file, is_classification = self._save_table(case.data)
        n_threads = case.n_threads or settings.n_threads
        model = case.model
        if settings.is_smoke and model.n_trees:
            model = replace(model, n_trees=min(model.n_trees, _MAX_SMOKE_TREES))
        return Trial(
            library=LIBRARIES[library](model, is_classification, n_threads),
            arrays_file=arrays_file,
            form=case.form,
            folder=self._folder,
            scale=settings.scale,
            budget=0 if settings.is_smoke else job.suite.budget * settings.scale,
            time_limit=time_limit,
            is_smoke=settings.is_smoke,
        )

    def _save_table(self, data: Data | Real | None) -> tuple[Path | None, bool]:
        if data in self._tables:
            return self._tables[data]
        if not isinstance(data, Real):
            arrays = data.load(self.settings.scale)
        elif self._real_tables and (self._real_tables / f"{data.name}.parquet").exists():
            arrays = data.read(self._real_tables, self.settings.scale)
        else:
            raise Skipped(f"it needs {data.name}.parquet in the folder of --data")
        path = self._folder / f"table-{len(self._tables)}.pickle"
        with path.open("wb") as file:
            pickle.dump(arrays, file, protocol=5)
        self._tables[data] = (path, arrays.is_classification)
        return self._tables[data]
