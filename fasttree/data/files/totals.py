"""Refuse a spreadsheet's last row of sums, which would be fitted as one huge example."""

import re
from dataclasses import replace

import numpy as np

from fasttree.data.files.sources import Source
from fasttree.data.files.stream import Files

_LABEL = re.compile(r'(?i)(^|[,;\t|])[" ]*(grand )?(totals?|sum):?[" ]*($|[,;\t|])')
_FEWEST_TERMS = 3
_ROUNDING = 1e-3  # A spreadsheet adds the exact numbers, and saves them as they are shown.


def _ends_in_sum(files: Files) -> bool:
    """Whether some column's last number is the sum of those above. Others may end in a mean."""
    names = [name for name, column in files.columns.items() if column.kind == "numbers"]
    sums, n_terms, last = np.zeros((3, len(names)))
    for batch in replace(files, target=None).batches({*names, *filter(None, [files.target])}):
        numbers = np.array([batch[name].to_numpy() for name in names]).reshape(-1, len(batch))
        numbers = np.nan_to_num(numbers, posinf=0, neginf=0)
        sums = sums + numbers.sum(axis=1)
        n_terms = n_terms + np.count_nonzero(numbers, axis=1)
        for row in np.flatnonzero(numbers.any(axis=0))[-1:]:  # Empty rows may follow it.
            is_skipped = files.target and batch[files.target].is_null(nan_is_null=True)[row].as_py()
            last = numbers[:, row] * (not is_skipped)
    is_sum = np.isclose(sums - last, last, _ROUNDING, 0)
    return bool((is_sum & (last != 0) & (n_terms > _FEWEST_TERMS)).any())


def refuse_total(files: Files, source: Source) -> None:
    """Only a file whose last line has the label is read for this."""
    line = source.layout.last_line() if source.layout else ""
    if not _LABEL.search(line):
        return
    try:
        is_total = _ends_in_sum(replace(files, sources=(source,), unchecked=()))
    except ValueError:  # Reading will name the fault, unless its row has no target.
        return
    if is_total:
        raise ValueError(
            f"The last row of {source.file.label} holds the sums of those above it: "
            f"{line[:80]!r}. Remove that line."
        )
