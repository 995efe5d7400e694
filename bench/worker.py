"""Measure one library in a process of its own. Jobs come on standard input."""

import json
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from bench.data import Arrays
from bench.libraries import LIBRARIES, Library, Model
from bench.measures import Figures


class Job(NamedTuple):
    name: str
    measure: Callable[[Library, Arrays], Figures]
    arrays_file: Path
    model: Model


def run(library: str, n_threads: int, jobs: list[Job], results: Path) -> None:
    """Write a line per job as it ends: its name, and its figures or why there are none."""
    for job in jobs:
        with job.arrays_file.open("rb") as file:
            arrays = pickle.load(file)
        adapter = LIBRARIES[library][0](job.model, arrays.classes, n_threads)
        try:
            outcome: Figures | str = job.measure(adapter, arrays)
            summary = ", ".join(f"{name} {value:.4g}" for name, value in outcome.items())
        except Exception as error:
            outcome = summary = f"{type(error).__name__}: {error}".splitlines()[0]
        print(f"  {library}, {job.name}: {summary}", file=sys.stderr)
        with results.open("a") as file:
            print(json.dumps([job.name, outcome]), file=file)


if __name__ == "__main__":
    run(*pickle.load(sys.stdin.buffer))
