"""Whatever stops a command becomes one line on standard error, and an exit status."""

import contextlib
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from typing import Any

import click

_EXPECTED = (ValueError, TypeError, OSError, ImportError, RuntimeError)
_LEFT_TO_CLICK = (click.ClickException, click.exceptions.Exit, BrokenPipeError, SystemExit)
_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_RETRY_SECONDS = 0.05


def one_line(message: object) -> str:
    """Messages quote files, whose control characters a terminal would obey."""
    text = " ".join(filter(None, map(str.strip, str(message).splitlines())))
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _show_warning(message: object, *details: Any) -> None:
    click.echo(f"Warning: {one_line(message)}", err=True)


@contextlib.contextmanager
def _stopping_on_signals(received: list[int]) -> Iterator[None]:
    """SIGTERM unwinds as Ctrl-C does, so that temporary files are removed."""

    def stop(number: int, frame: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    def retry(lost: Any) -> None:
        # Python drops what is raised in a finaliser or a C callback, and compiling has many.
        if received and lost.exc_type is KeyboardInterrupt:
            threading.Timer(_RETRY_SECONDS, signal.raise_signal, received[:1]).start()
        else:
            report(lost)

    with contextlib.ExitStack() as undo:
        if threading.current_thread() is threading.main_thread():
            for number in _SIGNALS:
                if signal.getsignal(number) is not signal.SIG_IGN:
                    undo.callback(signal.signal, number, signal.signal(number, stop))
            report = sys.unraisablehook
            sys.unraisablehook = retry
            undo.callback(setattr, sys, "unraisablehook", report)
        yield


def _explain(error: BaseException) -> str:
    if isinstance(error, MemoryError):
        return f"Out of memory. {error}"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror + (f": {str(error.filename)!r}" if error.filename else "")
    if isinstance(error, _EXPECTED):
        return str(error)
    return f"{type(error).__name__}: {error} (FASTTREE_TRACEBACK=1 shows where)"


class Commands(click.Group):
    """A group whose commands need no error handling of their own."""

    def invoke(self, context: click.Context) -> Any:
        received: list[int] = []
        try:
            with warnings.catch_warnings(), _stopping_on_signals(received):
                warnings.showwarning = _show_warning  # type: ignore[assignment]
                return super().invoke(context)
        except _LEFT_TO_CLICK:  # After a broken pipe, Click ends quietly.
            raise
        except BaseException as error:
            if os.environ.get("FASTTREE_TRACEBACK"):
                raise
            # A library may turn the interruption into an error of its own.
            is_stopped = received or isinstance(error, KeyboardInterrupt)
            parts = ["Interrupted." if is_stopped else _explain(error)]
            failure = click.ClickException(
                one_line(" ".join(parts + getattr(error, "__notes__", [])))
            )
            if is_stopped:
                failure.exit_code = 128 + [*received, signal.SIGINT][0]  # type: ignore[misc]
            raise failure from error
