"""Grow a forest some trees at a time, saving the finished ones, to the same forest as at once.

Each tree depends only on its own seed, so a warm start adds the very trees that were still due.
"""

import hashlib
import time
import warnings
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import click
import numpy as np

from fasttree.data.inputs import is_collection
from fasttree.data.target_columns import Labels
from fasttree.device import to_host
from fasttree.estimators.loading import load
from fasttree.storage.schema_json import describe_schema

_FREE_SETTINGS = ("n_jobs", "backend")  # No tree depends on them.
_ROWS_AT_ONCE = 1 << 18
_LEAST_STEP_SECONDS = 4.0  # Threads idle at the end of a step, so steps are not too short.
_STEP_SHARE = 0.1  # Of the time so far, since each step copies the forest.
_LEAST_SECONDS_WORTH_SAVING = 2.0


class Checkpoint:
    """The file beside `output`: a model of the finished trees, which says what they belong to."""

    def __init__(
        self, output: Path, seconds: float, forest: Any, training: tuple[Any, ...]
    ) -> None:
        self.path = self.beside(output)
        self.seconds = seconds
        self._training = training
        settings = forest._parameters()
        self._settings = {name: settings[name] for name in settings if name not in _FREE_SETTINGS}
        self._settings["model"] = type(forest).__name__

    @staticmethod
    def beside(output: Path) -> Path:
        return output.with_name(f"{output.name}.checkpoint")

    @cached_property
    def _digest(self) -> str:
        """Of all that the trees learn from, however the files are named or cut."""
        table, y, weights = self._training
        texts: Any = ()
        labels = y
        if isinstance(y, Labels):
            order = y.values.argsort()
            texts = y.values[order].tolist()
            labels = order.argsort()[y.codes]
        elif y.dtype.kind == "O":
            texts, labels = np.unique(y, return_inverse=True)
        digest = hashlib.sha256(ascii([describe_schema(table.schema), list(texts)]).encode())
        for array in (table.bins.codes, *table.bins.edges, labels, weights):
            for start in range(0, 0 if array is None else len(array), _ROWS_AT_ONCE):
                rows = array[start : start + _ROWS_AT_ONCE]
                digest.update(to_host(rows.compute() if is_collection(rows) else rows).tobytes())
        return digest.hexdigest()

    def save(self, forest: Any) -> None:
        forest.source_ = {"unfinished": {"settings": self._settings, "data": self._digest}}
        forest.save(self.path)

    def open(self) -> Any:
        """The finished trees, if they are from the same data and settings."""
        forest = load(self.path)
        advice = "Run it as before, or without --resume to start again."
        if not (run := getattr(forest, "source_", {}).get("unfinished")):
            raise ValueError(f"{self.path} is a model, but no checkpoint. {advice}")
        for name, value in self._settings.items():
            if repr(former := run["settings"].get(name)) != repr(value):
                raise ValueError(f"{self.path} has {name}={former!r}, not {value!r}. {advice}")
        if run["data"] != self._digest:
            raise ValueError(
                f"{self.path} is from other data: the rows, the way that they are read or the "
                f"held-out share has changed. {advice}"
            )
        return forest


def _as_one_fit(forest: Any) -> None:
    """The last step's batch has the same settings as the others, and still knows its draws."""
    seeds = np.concatenate([batch.seeds for batch in forest._batches])
    forest._batches = (forest._batches[-1]._replace(seeds=seeds),)


def grow_in_steps(
    forest: Any,
    training: tuple[Any, ...],
    n_at_once: int,
    checkpoint: Checkpoint | None,
    on_trees: Callable[[int], None],
    finished: Any = None,
) -> Any:
    """`forest.fit(*training)` after the `finished` trees, in multiples of `n_at_once`."""
    settings = forest._parameters()
    n_trees = forest.n_estimators
    n_done = n_saved = 0 if finished is None else len(finished)
    forest = forest if finished is None else finished
    forest._keep_parameters(settings | {"warm_start": True, "oob_score": False})
    started = saved = time.monotonic()
    n_next = n_at_once

    def save() -> None:
        nonlocal n_saved, saved
        if checkpoint and n_saved < n_done < n_trees:
            checkpoint.save(forest)
            n_saved = n_done
            saved = time.monotonic()

    try:
        while n_done < n_trees:
            on_trees(n_done)
            before = time.monotonic()
            forest.n_estimators = min(n_trees, n_done + n_next)
            forest.fit(*training)
            n_done = len(forest)
            now = time.monotonic()
            seconds = max(_LEAST_STEP_SECONDS, _STEP_SHARE * (now - started))
            seconds = min(seconds, checkpoint.seconds) if checkpoint else seconds
            n_next = n_at_once * max(1, int(n_next / n_at_once * seconds / (now - before + 1e-6)))
            if checkpoint and now - saved >= checkpoint.seconds and n_done < n_trees:
                save()
                click.echo(f"Saved {n_done:,} of {n_trees:,} trees to {checkpoint.path}", err=True)
    except KeyboardInterrupt as stop:
        if n_done and time.monotonic() - started > _LEAST_SECONDS_WORTH_SAVING:
            n_done = len(forest)  # The step may have ended just before.
            save()
        if n_saved:
            stop.add_note(f"{n_saved:,} of {n_trees:,} trees are saved: add --resume to go on.")
        raise
    _as_one_fit(forest)
    if settings["oob_score"]:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Warm-start fitting without increasing")
            forest.oob_score = True
            forest.fit(*training)
    return forest._keep_parameters(settings)
