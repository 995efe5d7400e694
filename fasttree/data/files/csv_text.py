"""`TextFile`: a file, or a sheet of a workbook, as a stream of UTF-8 text."""

from dataclasses import astuple, dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa

from fasttree.data.files.paths import Spool
from fasttree.data.files.workbooks import sheet_as_csv


@dataclass(frozen=True)
class TextFile:
    """It can be pickled. `encoding` is a codec's own name, and `sheet` is set for a workbook."""

    path: str
    encoding: str = "utf-8"
    compression: str | None = None
    sheet: str | None = None

    @cached_property
    def _utf8_copy(self) -> Spool:
        if self.sheet is not None:
            return Spool(sheet_as_csv(self.path, self.sheet))
        stream = pa.input_stream(self.path, self.compression)
        return Spool(pa.transcoding_input_stream(stream, self.encoding, "utf-8"))

    def __reduce__(self) -> tuple[Any, ...]:
        return TextFile, astuple(self)  # Without `_utf8_copy`, which belongs to this process.

    def open(self) -> pa.NativeFile:
        if self.sheet is None and self.encoding in ("utf-8", "utf-8-sig"):
            return pa.input_stream(self.path, self.compression)
        return pa.OSFile(self._utf8_copy.path)


def not_text_error(label: str, encoding: str) -> ValueError:
    return ValueError(
        f"{label} is not {encoding} text, nor any other format that can be read. If it is a CSV "
        "file, give its encoding, such as --encoding cp1252 or --encoding utf-16."
    )
