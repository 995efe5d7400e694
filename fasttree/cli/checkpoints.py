"""Grow a forest some trees at a time, and save the finished ones in case the run is stopped."""

import hashlib
import time
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import click
import numpy as np

from fasttree import distributed
from fasttree.data.resident import large_maps, release_maps
from fasttree.data.target_columns import Labels
from fasttree.device import to_host
from fasttree.model.kinds import ModelSpec
from fasttree.model.model import Model
from fasttree.storage.model_file import SavedModel, read_model, source_of, write_model
from fasttree.storage.schema_json import describe_schema
from fasttree.training.forest import ForestTrainer

_FREE_SETTINGS = ("n_jobs", "backend")  # No tree depends on them.
_ROWS_AT_ONCE = 1 << 18
_MIN_STEP_SECONDS = 4.0  # Threads idle at the end of a step, so steps are not too short.
_STEP_SHARE = 0.1  # Of the time so far, since each step copies the forest.
_MIN_SECONDS_WORTH_SAVING = 2.0


def _runs_of(array: Any) -> Iterator[np.ndarray]:
    """Yield an array's rows in this process's memory, some at a time. None has no rows."""
    for start in range(0, 0 if array is None else len(array), _ROWS_AT_ONCE):
        (rows,) = distributed.computed(array[start : start + _ROWS_AT_ONCE])
        yield to_host(rows)


def _names_and_numbers(y: Any) -> tuple[list[Any], np.ndarray]:
    """A target's sorted texts and the rows' positions among them, or no texts and its numbers."""
    if isinstance(y, Labels):
        order = y.values.argsort()
        return y.values[order].tolist(), order.argsort()[y.codes]
    if y.dtype.kind == "O":
        texts, numbers = np.unique(y, return_inverse=True)
        return list(texts), numbers
    return [], y


class Checkpoint:
    """The file beside `output`: a model of the finished trees, which says what they belong to.

    `training_rows` is the binned table, the targets, the weights and the groups. It is saved
    about every `seconds`.
    """

    def __init__(
        self, output: Path, seconds: float, spec: ModelSpec, training_rows: tuple[Any, ...]
    ) -> None:
        self.path = self.beside(output)
        self.seconds = seconds
        self._spec = spec
        self._training_rows = training_rows
        self._settings = {
            name: value for name, value in spec.settings.items() if name not in _FREE_SETTINGS
        }
        self._settings["model"] = spec.kind.name

    @staticmethod
    def beside(output: Path) -> Path:
        return output.with_name(f"{output.name}.checkpoint")

    @cached_property
    def _digest(self) -> str:
        """A hash of all that the trees learn from, however the files are named or cut."""
        table, targets, weights, groups = self._training_rows
        names, labels = zip(*map(_names_and_numbers, targets), strict=True)
        texts = chain.from_iterable(names)
        digest = hashlib.sha256(ascii([describe_schema(table.schema), list(texts)]).encode())
        *cells, edges = table.stored_bins
        for array in (
            *(map(np.atleast_1d, cells) if table.is_sparse else cells),
            *edges,
            *labels,
            weights,
            groups,
        ):
            for rows in _runs_of(array):
                digest.update(rows.tobytes())
        for values in () if table.is_sparse else table.lossy_values or ():
            for rows in _runs_of(values):  # A cluster may hold them in another type.
                digest.update(rows.astype(np.float64).tobytes())
            release_maps(large_maps([values]))
        return digest.hexdigest()

    def save(self, forest: Model) -> None:
        settings = dict(self._spec.settings, n_estimators=forest.n_trees)
        settings |= {"warm_start": True, "oob_score": False}  # Python can add to it too.
        source = {"unfinished": {"settings": self._settings, "data": self._digest}}
        write_model(self.path, SavedModel(self._spec.kind, settings, forest, {"source_": source}))

    def open(self) -> Model:
        """The finished trees, if they are from the same data and settings."""
        saved = read_model(self.path)
        advice = "Run it as before, or without --resume to start again."
        run = source_of(saved.attributes).get("unfinished")
        if not run:
            raise ValueError(f"{self.path} is a model, but no checkpoint. {advice}")
        for name, value in self._settings.items():
            if repr(former := run["settings"].get(name)) != repr(value):
                raise ValueError(f"{self.path} has {name}={former!r}, not {value!r}. {advice}")
        if run["data"] != self._digest:
            raise ValueError(
                f"{self.path} is from other data: the rows, the way that they are read or the "
                f"held-out rows have changed. {advice}"
            )
        return saved.model


def grow_in_steps(
    trainer: ForestTrainer,
    n_at_once: int,
    checkpoint: Checkpoint | None,
    on_trees: Callable[[int], None],
) -> None:
    """Grow the missing trees, in steps of some seconds that are multiples of `n_at_once`."""
    n_total = trainer.n_trees + trainer.n_missing
    n_saved = trainer.n_trees
    started = time.monotonic()
    last_saved = started
    n_next = n_at_once

    def save() -> None:
        nonlocal n_saved, last_saved
        if checkpoint and n_saved < trainer.n_trees < n_total:
            checkpoint.save(trainer.model)
            n_saved = trainer.n_trees
            last_saved = time.monotonic()

    try:
        while trainer.n_missing:
            on_trees(trainer.n_trees)
            step_started = time.monotonic()
            trainer.grow(n_next)
            now = time.monotonic()

            next_seconds = max(_MIN_STEP_SECONDS, _STEP_SHARE * (now - started))
            if checkpoint:
                next_seconds = min(next_seconds, checkpoint.seconds)
            trees_per_second = n_next / (now - step_started + 1e-6)
            n_next = n_at_once * max(1, int(trees_per_second * next_seconds / n_at_once))

            if checkpoint and now - last_saved >= checkpoint.seconds and trainer.n_missing:
                save()
                click.echo(f"Saved {n_saved:,} of {n_total:,} trees to {checkpoint.path}", err=True)
    except KeyboardInterrupt as stop:
        if time.monotonic() - started > _MIN_SECONDS_WORTH_SAVING:
            save()
        if n_saved:
            stop.add_note(f"{n_saved:,} of {n_total:,} trees are saved: add --resume to go on.")
        raise
