"""Write tables a batch at a time, as Parquet or as text that a spreadsheet will not run."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fasttree.storage.atomic import check_writable, replacing

_STANDARD_INPUT = 0
_FORMS = {".parquet": "parquet", ".parq": "parquet", ".pq": "parquet", ".tsv": "tsv"}
_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_OTHER_FORMS = (".xlsx", ".xls", ".json", ".jsonl", ".arrow", ".feather", ".zip", ".xz")
_SEPARATORS = {"csv": ",", "tsv": "\t"}
# Parquet gives up on a column's dictionary at this size. Filling its default of 1 MB with a
# forest's means takes several times as long as writing them.
_DICTIONARY_BYTES = 1 << 16
# Spreadsheets skip leading blanks, and some take the full-width signs for the plain ones.
_FORMULA = r"^[\t\r\n]|^[\s\p{Z}\x00\x{FEFF}]*[=+\-@\x{FF1D}\x{FF0B}\x{FF0D}\x{FF20}]"
_NUMBER = r"^ *[+-]((\d[\d.,]*|[.,]\d+)([eE][+-]?\d+)?%?) *$"
_NEEDS_QUOTES = r'[",;|\t\r\n]'  # Any separator that a reader may guess.
_CONTROLS = r"[\x00-\x08\x0b-\x1f\x7f-\x9f]"


def check_output(output: Path, inputs: Iterable[str | Path]) -> None:
    """Standard input counts as an input, since the shell may have opened it from that file."""
    stats = list(map(os.stat, inputs))
    with contextlib.suppress(OSError):  # It may be closed.
        stats.append(os.fstat(_STANDARD_INPUT))
    if output.is_file() and any(os.path.samestat(output.stat(), stat) for stat in stats):
        raise ValueError(f"The output {output} would replace an input. Name another file.")
    check_writable(output)


def _change_where(cells: Any, wanted: Any, change: Callable[[Any], Any]) -> Any:
    return pc.if_else(wanted, change(cells), cells) if wanted.true_count else cells


def _quoted(texts: Any) -> Any:
    return pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")


def _as_cells(values: Any, name: str, is_terminal: bool) -> Any:
    """An Arrow array as the text of its cells."""
    kind = values.type
    if pa.types.is_dictionary(kind):
        return _as_cells(values.dictionary, name, is_terminal).take(values.indices)
    try:
        cells = values.cast(pa.string())
    except pa.ArrowException:
        raise ValueError(
            f"Column {name!r} of type {kind} has no text form. Write Parquet."
        ) from None
    if pa.types.is_primitive(kind) or pa.types.is_decimal(kind):
        return cells
    matches = pc.match_substring_regex
    if is_terminal:
        cells = pc.replace_substring_regex(cells, _CONTROLS, "\N{REPLACEMENT CHARACTER}")
    if (is_formula := matches(cells, _FORMULA)).true_count:
        is_formula = pc.and_not(is_formula, matches(cells, _NUMBER))
        cells = _change_where(
            cells, is_formula, lambda texts: pc.binary_join_element_wise("'", texts, "")
        )
    return _change_where(cells, matches(cells, _NEEDS_QUOTES), _quoted)


def _as_lines(columns: dict[str, Any], separator: str, is_terminal: bool) -> Any:
    """The rows' bytes, end to end."""
    *cells, last = (_as_cells(values, name, is_terminal) for name, values in columns.items())
    if not cells:  # Readers skip an empty line.
        last = _change_where(last, pc.equal(last, ""), _quoted)
    join = pc.JoinOptions(null_handling="replace")
    lines = pc.binary_join_element_wise(last, "", "\n", options=join)
    if cells:
        lines = pc.binary_join_element_wise(*cells, lines, separator, options=join)
    _, offsets, text = lines.buffers()
    return text[: np.frombuffer(offsets, np.int32)[len(lines)]]


def _choose_form(output: Path | None, form: str | None) -> tuple[str, str | None]:
    """The format, and the compression of the whole file."""
    name = Path(output.name.lower() if output else "")
    codec = _CODECS.get(name.suffix)
    suffix = Path(name.stem).suffix if codec else name.suffix
    if form is None and suffix in _OTHER_FORMS:
        raise ValueError(f"Predictions are written as CSV, TSV or Parquet, not as {suffix}.")
    form = form or _FORMS.get(suffix, "csv")
    if form == "parquet" and output is None and sys.stdout.isatty():
        raise ValueError("Parquet is binary: name a file with -o, or redirect the output.")
    return form, codec


@contextlib.contextmanager
def table_writer(
    output: Path | None, form: str | None, schema: Any
) -> Iterator[Callable[[list[Any]], None]]:
    """Yield what writes the next rows, as an Arrow array for each column of `schema`."""
    form, codec = _choose_form(output, form)
    with contextlib.ExitStack() as stack:
        sink: Any = sys.stdout.buffer
        if output:
            sink = stack.enter_context(open(stack.enter_context(replacing(output)), "wb"))
        is_terminal = sink.isatty()
        if codec:
            sink = stack.enter_context(pa.CompressedOutputStream(sink, codec))
        if form == "parquet":
            # Without Arrow's schema, labels read back as plain values.
            writer = pq.ParquetWriter(
                sink, schema, store_schema=False, dictionary_pagesize_limit=_DICTIONARY_BYTES
            )
            stack.callback(writer.close)
            yield lambda arrays: writer.write_batch(pa.record_batch(arrays, schema=schema))
        else:
            header = {name: pa.array([name]) for name in schema.names}
            waiting = [_as_lines(header, _SEPARATORS[form], is_terminal)]

            def write(arrays: list[Any]) -> None:
                columns = dict(zip(schema.names, arrays, strict=True))
                waiting.append(_as_lines(columns, _SEPARATORS[form], is_terminal))
                while waiting:  # The header waits, so that an early error leaves no output.
                    sink.write(waiting.pop(0))

            yield write
            for text in waiting:
                sink.write(text)
    if output is None:
        sys.stdout.buffer.flush()  # A closed pipe is then seen here, and not at exit.
