"""The process in which one library is measured.

Pickled measures and trials come on standard input, and an outcome for each goes to standard output.
"""

import contextlib
import importlib
import multiprocessing
import os
import pickle
import signal
import sys
import traceback
from collections.abc import Callable
from pathlib import Path

from bench.figures import Figures, Gap, GapKind
from bench.libraries import Skipped
from bench.trial import Trial

Measure = Callable[[Trial], Figures]


def _measure(measure: Measure, trial: Trial) -> Figures | Gap:
    try:
        return measure(trial)
    except Skipped as reason:
        return Gap(GapKind.SKIPPED, str(reason))
    except Exception as error:
        traceback.print_exc()
        return Gap(GapKind.FAILED, f"{type(error).__name__}: {error}".splitlines()[0])


def _measure_in_fork(measure: Measure, trial: Trial) -> Figures | Gap:
    """The trial's time limit may end the fork.

    Threads do not survive a fork, so a worker that forks must do no work itself.
    """
    importlib.import_module(trial.library.module)  # Once, not in every fork.
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def work() -> None:
        os.setpgid(0, 0)  # So that the commands that it starts end with it.
        sender.send(_measure(measure, trial))

    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    try:
        child.join()
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
    if receiver.poll():
        return receiver.recv()
    if child.exitcode == -signal.SIGALRM:
        return Gap(GapKind.STOPPED, f"stopped after {trial.time_limit:.3g} s")
    return Gap(GapKind.FAILED, f"its process ended with status {child.exitcode}")


def _check_origin(checkout: Path) -> None:
    """A copy that is installed elsewhere must not be measured in the checkout's name."""
    for package in ("fasttree", "fasttree_kernels"):
        origin = Path(importlib.import_module(package).__file__)
        if checkout not in (origin.parents[1], origin.parents[2]):
            sys.exit(f"{package} was imported from {origin}, not from {checkout}.")


def main() -> None:
    _check_origin(Path(sys.argv[1]))
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # Some libraries print.
    while sys.stdin.buffer.peek():
        measure, trial = pickle.load(sys.stdin.buffer)
        run = _measure if trial.time_limit is None else _measure_in_fork
        pickle.dump(run(measure, trial), replies)
        replies.flush()


if __name__ == "__main__":
    main()
