"""Refuse a spreadsheet's last row of sums, which would count as one huge example."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from fasttree.data.files.file_formats import Source

_TOTAL_LABEL = re.compile(r'(?i)(^|[,;\t|])[" ]*(grand )?(totals?|sum):?[" ]*($|[,;\t|])')
_MIN_TERMS = 3
_TOLERANCE = 1e-3  # A spreadsheet adds the exact numbers, but saves them as they are shown.


def refuse_total(files: Any, source: Source, line: str) -> None:
    """Raise if the last `line` of one of the `Files` holds sums. It must be labelled as a total."""
    if not (files.refuses_totals and _TOTAL_LABEL.search(line)):
        return
    try:
        is_total = _ends_in_sum(
            replace(files, sources=(source,), unchecked=(), refuses_totals=False)
        )
    except ValueError:  # The pass that reads the rows reports this, unless it skips that row.
        return
    if is_total:
        raise ValueError(
            f"The last row of {source.file.label} holds the sums of those above it: "
            f"{line[:80]!r}. Remove that line."
        )


def _ends_in_sum(files: Any) -> bool:
    """Whether some column's last number is the sum of those above. Others may end in a mean."""
    target = files.target
    names = [name for name, column in files.columns.items() if column.kind == "numbers"]
    sums, n_nonzero, last_row = np.zeros((3, len(names)))
    for batch in replace(files, target=None).batches({*names, target} if target else set(names)):
        numbers = np.array([batch[name].to_numpy() for name in names]).reshape(-1, len(batch))
        numbers = np.nan_to_num(numbers, posinf=0, neginf=0)
        sums = sums + numbers.sum(axis=1)
        n_nonzero = n_nonzero + np.count_nonzero(numbers, axis=1)
        filled_rows = np.flatnonzero(numbers.any(axis=0))  # Empty rows may follow the total.
        if len(filled_rows):
            row = filled_rows[-1]
            # A row without a target is skipped in any case, so it does no harm.
            is_skipped = target and batch[target].is_null(nan_is_null=True)[row].as_py()
            last_row = np.zeros(len(names)) if is_skipped else numbers[:, row]
    is_sum = np.isclose(sums - last_row, last_row, rtol=_TOLERANCE, atol=0)
    return bool((is_sum & (last_row != 0) & (n_nonzero > _MIN_TERMS)).any())
