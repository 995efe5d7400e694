"""Measure one library in a process of its own. Jobs come on standard input."""

import contextlib
import importlib
import json
import multiprocessing
import os
import pickle
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from bench.data import Arrays
from bench.libraries import LIBRARIES, Library, Model
from bench.measures import Figures

STOPPED = "stopped"


class Job(NamedTuple):
    """A job that `may_stop` runs in a fork, which its measure may end by setting an alarm.

    Its outcome is then `STOPPED`. Threads do not survive a fork, so all jobs of a list must agree.
    """

    name: str
    measure: Callable[[Library, Arrays], Figures]
    arrays_file: Path
    model: Model
    may_stop: bool = False


def _measure(library: str, n_threads: int, job: Job) -> Figures | str:
    with job.arrays_file.open("rb") as file:
        arrays = pickle.load(file)
    try:
        return job.measure(LIBRARIES[library](job.model, arrays.classes, n_threads), arrays)
    except Exception as error:
        return f"{type(error).__name__}: {error}".splitlines()[0]


def _measure_in_fork(library: str, n_threads: int, job: Job) -> Figures | str:
    importlib.import_module(LIBRARIES[library].module)  # Once, not in every fork.
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def work() -> None:
        os.setpgid(0, 0)  # So that the commands that it starts end with it.
        sender.send(_measure(library, n_threads, job))

    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    try:
        child.join()
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
    if receiver.poll():
        return receiver.recv()
    status = child.exitcode
    return STOPPED if status == -signal.SIGALRM else f"its process ended with status {status}"


def run(library: str, n_threads: int, jobs: list[Job], results: Path) -> None:
    """Write a line per job as it ends: its name, and its figures or why there are none."""
    for job in jobs:
        outcome = summary = (_measure_in_fork if job.may_stop else _measure)(
            library, n_threads, job
        )
        if isinstance(outcome, dict):
            summary = ", ".join(f"{name} {value:.4g}" for name, value in outcome.items())
        print(f"  {library}, {job.name}: {summary}", file=sys.stderr)
        with results.open("a") as file:
            print(json.dumps([job.name, outcome]), file=file)


if __name__ == "__main__":
    run(*pickle.load(sys.stdin.buffer))
