"""Run fasttree and its peers side by side, and write the tables into docs/benchmarks.md."""

import argparse
import functools
import importlib.metadata
import importlib.util
import json
import os
import pickle
import platform
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import cpuinfo

from bench.data import Data
from bench.libraries import LIBRARIES
from bench.report import OURS, Outcomes, list_gaps, render, replace_section
from bench.worker import Job
from bench.workloads import Suite, Workload, all_suites
from fasttree.threads import count_threads

ROOT = Path(__file__).parents[1]
DOCUMENT = ROOT / "docs" / "benchmarks.md"
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "POLARS_MAX_THREADS")


def _package(library: str) -> str:
    return LIBRARIES[library].module.partition(".")[0]


@dataclass
class Runner:
    """Saves each table once, in `folder`, and starts the libraries' processes one at a time."""

    folder: Path
    scale: float
    n_threads: int
    saved: dict[Data, Path] = field(default_factory=dict)

    def run(
        self, suite: Suite, workloads: list[Workload], libraries: list[str]
    ) -> dict[str, Outcomes]:
        outcomes: dict[str, Outcomes] = {workload.name: {} for workload in workloads}
        for library in libraries:
            jobs = [
                Job(work.name, suite.measure, self.save(work.data), work.model)
                for work in workloads
                if library in work.libraries
            ]
            for name, outcome in self.run_process(library, jobs).items():
                outcomes[name][library] = outcome
        return outcomes

    def save(self, data: Data) -> Path:
        if data not in self.saved:
            self.saved[data] = self.folder / f"table-{len(self.saved)}.pickle"
            with self.saved[data].open("wb") as file:
                pickle.dump(data.load(self.scale), file, protocol=5)
        return self.saved[data]

    def run_process(self, library: str, jobs: list[Job]) -> Outcomes:
        if not jobs or not importlib.util.find_spec(_package(library)):
            return {job.name: "not installed" for job in jobs}
        results = self.folder / "results.jsonl"
        results.write_text("")
        process = subprocess.run(
            [sys.executable, "-m", "bench.worker"],
            input=pickle.dumps((library, self.n_threads, jobs, results)),
            env=os.environ | dict.fromkeys(_THREAD_VARIABLES, str(self.n_threads)),
            cwd=ROOT,
            stdout=sys.stderr,
        )
        ended = {job.name: f"its process ended with status {process.returncode}" for job in jobs}
        return ended | dict(map(json.loads, results.read_text().splitlines()))


@functools.cache
def describe_hardware() -> str:
    processor = cpuinfo.get_cpu_info().get("brand_raw", platform.machine())
    return f"{processor}, {platform.system()}, Python {platform.python_version()}"


def describe_run(libraries: list[str], n_threads: int) -> str:
    modules = ["numpy", "numba", *map(_package, libraries)]
    providers = importlib.metadata.packages_distributions() | {OURS: [OURS]}
    names = dict.fromkeys(name for module in modules for name in providers.get(module, []))
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in names)
    return f"{n_threads} threads of {describe_hardware()}; {versions}.\n"


def _section(
    suite: Suite, workloads: list[Workload], outcomes: dict[str, Outcomes], n_threads: int
) -> str:
    rows = [(work.name, work.targets, outcomes[work.name]) for work in workloads]
    libraries = [name for name in LIBRARIES if any(name in row for row in outcomes.values())]
    parts = [
        f"### {suite.title}\n",
        *(render(table, rows) for table in suite.tables),
        list_gaps(outcomes),
        describe_run(libraries, n_threads),
    ]
    return "\n".join(filter(None, parts))


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.compare", description=__doc__)
    several = {"nargs": "+", "action": "extend"}
    parser.add_argument("--data", type=Path, metavar="FOLDER", help="real tables, as Parquet files")
    parser.add_argument("--suite", choices=list(all_suites()), **several, help="default: all")
    parser.add_argument("--only", metavar="TEXT", **several, help="workloads whose name holds it")
    parser.add_argument(
        "--library", choices=list(LIBRARIES), **several, help="fasttree alone runs the speed suites"
    )
    parser.add_argument("--threads", type=int, default=count_threads(None), help="default: all")
    parser.add_argument("--scale", type=float, default=1, help="share of the rows, for a trial")
    arguments = parser.parse_args()
    if arguments.data and not any(arguments.data.glob("*.parquet")):
        parser.error(f"{arguments.data} holds no Parquet file")
    return arguments


def main() -> None:
    arguments = _parse_arguments()
    suites = all_suites(arguments.data)
    tuning = arguments.library == [OURS] and not arguments.only
    names = arguments.suite or [name for name in suites if suites[name].quick or not tuning]
    partial = arguments.only or arguments.library or arguments.scale != 1 or not arguments.data
    measured = []
    with tempfile.TemporaryDirectory() as folder:
        runner = Runner(Path(folder), arguments.scale, arguments.threads)
        for name in names:
            suite, texts = suites[name], arguments.only or [""]
            workloads = [w for w in suite.workloads if any(text in w.name for text in texts)]
            if not workloads:
                continue
            print(f"Suite {name}", file=sys.stderr)
            outcomes = runner.run(suite, workloads, arguments.library or list(LIBRARIES))
            measured += [row.get(OURS) for row in outcomes.values()]
            section = _section(suite, workloads, outcomes, arguments.threads)
            print(section, flush=True)
            if not partial:
                document = replace_section(DOCUMENT.read_text("utf-8"), name, section)
                DOCUMENT.write_text(document, "utf-8")
    if not measured:
        sys.exit("No workload matches. Real tables need --data.")
    if partial:
        print("Only whole suites, run with --data, are written to the docs.", file=sys.stderr)
    if any(isinstance(outcome, str) for outcome in measured):
        sys.exit("fasttree failed on some workloads.")


if __name__ == "__main__":
    main()
