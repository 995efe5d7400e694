"""Plain text output."""

import contextlib
import sys
from collections.abc import Callable, Container, Iterator, Sequence

import click


def echo(text: str) -> None:
    """Print a line. Letters that standard output cannot encode are spelled out."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    click.echo(text.encode(encoding, "backslashreplace").decode(encoding))


def print_rows(rows: Sequence[Sequence[str]], right: Container[int] = ()) -> None:
    """Indented rows of aligned cells; later cells may be left off. The columns `right` align so."""
    n_columns = max(map(len, rows), default=0)
    widths = [max(len(row[i]) for row in rows if i < len(row)) for i in range(n_columns)]
    for row in rows:
        cells = ((str.rjust if i in right else str.ljust)(x, widths[i]) for i, x in enumerate(row))
        echo("  " + "   ".join(cells).rstrip())


def seconds_text(seconds: float) -> str:
    return f"{seconds * 1000:.1f} ms" if seconds < 1 else f"{seconds:.2f} s"


def is_watched() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()


@contextlib.contextmanager
def status(
    text: str, total: int | None = None, is_wanted: bool = True
) -> Iterator[Callable[[int], None]]:
    """A passing line of progress on a terminal's standard error. Yields what sets its count."""
    if not (is_wanted and is_watched()):
        yield lambda count: None
        return
    from rich import console, progress

    columns = [progress.SpinnerColumn(), "{task.description}", progress.TimeElapsedColumn()]
    with progress.Progress(
        *columns,  # type: ignore[arg-type]
        *([progress.BarColumn()] if total else []),
        console=console.Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as line:
        task = line.add_task(text, total=total)
        end = f" of {total:,}" if total else ""
        yield lambda count: line.update(
            task, completed=count, description=f"{text}: {count:,}{end}"
        )
