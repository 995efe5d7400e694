"""The rows of a fit from libsvm files, which stay one sparse matrix."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import click
import numpy as np
import pyarrow as pa

from fasttree.cli.options import FitOptions
from fasttree.cli.rows import Overview, Predict, RowSource
from fasttree.data.files import FileColumn, Files, Reading
from fasttree.data.files.libsvm import LABEL, SparseRows


def refuse_table_options(reading: Reading, **options: Any) -> None:
    """Raise for an option that only tables have. `options` are those that `reading` lacks."""
    defaults = vars(Reading(parse_strings=reading.parse_strings))
    given = [name for name, value in vars(reading).items() if value not in (defaults[name], False)]
    for name in (*given, *(name for name, value in options.items() if value)):
        raise click.UsageError(f"--{name.replace('_', '-')} does not apply to a libsvm file.")


class SparseRowSource(RowSource):
    """Its `files` describe only the label, since the features have no names."""

    def __init__(self, rows: SparseRows, run: FitOptions, reading: Reading) -> None:
        refuse_table_options(
            reading,
            weight=run.weight,
            group=run.group,
            time=run.time,
            categorical=run.categorical,
            stream=run.stream,
            scheduler=run.scheduler,
        )
        rows.take_columns([], run.targets)
        columns = {LABEL: FileColumn(LABEL, "numbers", pa.float64())}
        super().__init__(Files((), columns, {}, reading, LABEL, None, ()), stream=False)
        self._rows = rows

    def read(self, target_names: list[str], on_rows: Callable[[int], None]) -> Overview:
        has_label = ~np.isnan(self._rows.labels)
        if not has_label.all():
            self._rows = self._rows[has_label]
        targets = pa.table({LABEL: self._rows.labels.astype(np.float64)})
        return Overview(targets, Counter(), len(has_label) - len(targets), [])

    def choose_features(
        self, run: FitOptions, overview: Overview
    ) -> tuple[list[str], dict[str, str]]:
        return [], {}

    def choose(self, names: list[str], chosen: np.ndarray) -> Any:
        return self._rows if chosen.all() else self._rows[chosen]

    def keep_only(self, names: list[str], chosen: np.ndarray) -> Any:
        self._rows = self.choose(names, chosen)
        return self._rows

    def predict(self, rows: Any, predict: Predict) -> np.ndarray:
        return predict(rows, 0)
