"""What is measured. A measure takes a `Trial`, which holds one library, and returns named figures.

Only `kernels` uses fasttree's internals, so the others also run on another checkout. A figure's
name is its column's title, unless one of the suite's tables uses the figure.
"""

from typing import Any

from bench.figures import Figures
from bench.libraries import Baseline, Skipped
from bench.trial import Trial


def kernel_limit(trial: Trial, kernel: str, **options: Any) -> Figures:
    """Call a function of `kernels`, which only this checkout's process can import."""
    if isinstance(trial.library, Baseline):
        raise Skipped("it uses internals, which differ between checkouts")
    from bench.measures import kernels

    return getattr(kernels, kernel)(trial, **options)
