"""The progress bar of a verbose fit."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(n_trees: int) -> Iterator[Callable[[int], None]]:
    """Show a bar on stderr, and yield what advances it by some trees, from any thread."""
    from rich import console, progress  # Quiet fits do not pay for the import.

    with progress.Progress(
        "Growing trees",
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
        console=console.Console(stderr=True),
        # The streams belong to the whole process, where other fits may be running.
        redirect_stdout=False,
        redirect_stderr=False,
    ) as bar:
        yield functools.partial(bar.advance, bar.add_task("", total=n_trees))
