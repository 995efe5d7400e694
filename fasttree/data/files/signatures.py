"""Recognise a file's format and compression from its content, whatever its name."""

import re
import zipfile
from pathlib import Path

import pyarrow as pa

_HEAD_BYTES = 1 << 16
# Each signature is whole, so that a header such as PAR1,PAR2 or BZh1 is still text.
_COMPRESSIONS = {
    "gzip": rb"\x1f\x8b\x08",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
    "bz2": rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",
}
_FORMATS = {
    "Parquet": rb"PAR1[\x00-\x08\x0e-\x1f]",
    "Arrow": rb"ARROW1\0\0",
    "an Arrow stream": rb"\xff\xff\xff\xff",
    "a zip file": rb"PK(\x03\x04|\x05\x06)",
    # Comments and rows without values, then a label and the first index:value.
    "libsvm": rb"(\s*+(#.*|[-+.\deE]+[ \t\r]*+(#.*)?)\n)*+\s*+[-+.,\deE]*[ \t]*(qid:\d+[ \t]+)?"
    rb"(?<![^ \t])\d+:[-+]?([.\d][-+.\deE]*|nan|inf)(\s|\Z)",
}
_UNPACK = "Unpack it first."
_CONVERT = "Save its rows as CSV or Parquet."
_OTHER_FORMATS = {
    ("an xz file", _UNPACK): rb"\xfd7zXZ\0",
    ("an LZ4 file", _UNPACK): rb"\x04\x22\x4d\x18",
    ("a 7z archive", _UNPACK): rb"7z\xbc\xaf\x27\x1c",
    ("a RAR archive", _UNPACK): rb"Rar!\x1a\x07",
    ("a tar archive", _UNPACK): rb"(?s).{257}ustar(\x0000|  \0)",
    (
        "an .xls or encrypted workbook",
        "Save it as .xlsx or CSV.",
    ): rb"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1",
    ("a pickle", _CONVERT): rb"\x80[\x02-\x05]",
    ("an SQLite database", _CONVERT): rb"SQLite format 3\0",
    ("a DuckDB database", _CONVERT): rb"(?s).{8}DUCK.\0",
    ("a NumPy array", "Open it with numpy.load, and fit that in Python."): rb"\x93NUMPY",
    ("an HDF5 file", _CONVERT): rb"\x89HDF\r\n\x1a\n",
    ("an ORC file", _CONVERT): rb"ORC[\x00-\x08\x0e-\x1f]|ORC[^\n]{0,40}\0",
    ("an Avro file", _CONVERT): rb"Obj\x01",
    ("a Feather file of version 1", _CONVERT): rb"FEA1\0",
    ("a file of R, MATLAB, SPSS or Stata", _CONVERT): rb"RD[XA][23]\n|X\n\0\0\0[\x02\x03]"
    rb"|MATLAB \d\.\d MAT-file|\$FL[23]@\(#\)|<stata_dta>",
    ("a PDF document", _CONVERT): rb"%PDF-\d",
    ("an ARFF file", _CONVERT): rb"(\s*+%.*\n)*+\s*+(?i:@relation)\s",
    ("JSON", _CONVERT): rb'[\s\[]*+\{\s*+"[^"\n]*"\s*:|\s*+\[\s*+\[',
    ("XML or HTML", _CONVERT): rb"\s*+<(\?xml\s|(?i:!doctype\s|html[\s>]|table[\s>]))",
    ("a Git LFS pointer", "Fetch the file with git lfs pull."): rb"version https://git-lfs\.",
}
# The files of these tables stay in place after their rows have been changed or deleted.
_LOGS = {
    "_delta_log": "a Delta table",
    ".hoodie": "a Hudi table",
    "_spark_metadata": "the output of a Spark stream",
    "metadata/*.metadata.json": "an Iceberg table",
}


def read_signature(path: str, label: str) -> tuple[str, str | None]:
    """A file's format, in the words of error messages, and its compression.

    Raises for a format that cannot be read. A file without any known signature is CSV.
    """
    head = _read_head(path, label, None)
    compression = _look_up(head, _COMPRESSIONS)
    if compression:
        head = _read_head(path, label, compression)
    head = head.removeprefix("\ufeff".encode())
    for (form, advice), pattern in _OTHER_FORMATS.items():
        if re.match(pattern, head):
            raise ValueError(f"{label} is {form}, which cannot be read. {advice}")
    form = _look_up(head, _FORMATS) or "CSV"
    if compression and form not in ("CSV", "libsvm"):
        raise ValueError(f"{label} is {form} inside {compression}. {_UNPACK}")
    if form == "a zip file":
        if not _is_workbook(path):
            raise ValueError(
                f"{label} is a zip file, but no .xlsx workbook. Unpack it, or save it as CSV."
            )
        return "a workbook", None
    if form == "Parquet":
        _refuse_logged_table(Path(path), label)
    return form, compression


def _read_head(path: str, label: str, compression: str | None) -> bytes:
    with pa.input_stream(path, compression) as stream:
        try:
            return stream.read(_HEAD_BYTES)
        except OSError as error:
            raise ValueError(
                f"Cannot read {label} as {compression or 'a file'}. {error}"
            ) from error


def _look_up(head: bytes, signatures: dict[str, bytes]) -> str | None:
    return next((name for name, pattern in signatures.items() if re.match(pattern, head)), None)


def _is_workbook(path: str) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return "xl/workbook.xml" in archive.namelist()
    except zipfile.BadZipFile:
        return False


def _refuse_logged_table(path: Path, label: str) -> None:
    for folder in path.resolve().parents:
        for pattern, table in _LOGS.items():
            if (folder / pattern.partition("/")[0]).is_dir() and any(folder.glob(pattern)):
                raise ValueError(
                    f"{label} belongs to {table}, {folder}, and only its log tells which rows "
                    "still count. Read it with that format's library, and pass the rows or save "
                    "them as plain Parquet."
                )
