"""Load a CSV or Parquet file into DuckDB, which finds the separator and splits the cells."""

import glob
import itertools
import re
import shutil
import tempfile
from pathlib import Path

import duckdb

# DuckDB would otherwise download extensions, and spill into the working folder.
_OFFLINE: dict = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "temp_directory": "",
}
_MOST_TITLE_LINES = 50
_SEPARATOR = r"[,;|\t]"


class LoadedFile:
    """A file's rows, as the table `cells` of `database`. A CSV file's cells are all text.

    `columns` lists each column's name in the file ("" if it has none), its name in SQL, and its
    SQL type. Rows are in the file's order, and `rowid + first_row` counts them from 1. Names in SQL
    go by position, so that none of the file's can hide `rowid`.
    """

    def __init__(self, path: Path, known_column: str, encoding: str = "utf-8") -> None:
        """`known_column` tells a CSV file's header from title lines above it."""
        self.database = duckdb.connect(config=_OFFLINE)
        self.database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        try:
            if _is_parquet(path):
                self._load_parquet(path)
            else:
                self._load_csv(path, known_column, encoding)
        except duckdb.Error as error:
            cause = str(error).splitlines()[0]
            raise ValueError(f"Cannot read {path} as CSV or Parquet. {cause}") from error

    def _describe(self, names: list[str]) -> None:
        table = self.database.table("cells")
        types = [kind.id for kind in table.types]
        self.columns = list(zip(names, table.columns, types, strict=True))

    def _load_parquet(self, path: Path) -> None:
        rows, paths = "FROM read_parquet(?, hive_partitioning = false)", [_literal_path(path)]
        names = [name for name, *_ in self.database.execute(f"DESCRIBE {rows}", paths).fetchall()]
        sql_names = ", ".join(f"column{place}" for place in range(len(names)))
        self.database.execute(f"CREATE TABLE cells AS {rows} AS file({sql_names})", paths)
        self.first_row = 1
        self._describe(names)

    def _load_csv(self, path: Path, known_column: str, encoding: str) -> None:
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, "table.csv")
            n_title_lines = _copy_from_header(path, copy, known_column, encoding)
            # A guessed comment sign or quote would silently drop or merge rows.
            self.database.execute(
                """CREATE TABLE cells AS FROM read_csv(
                    ?, header = false, all_varchar = true, skip = 0, comment = '', quote = '"',
                    escape = '"', store_rejects = true, hive_partitioning = false)""",
                [_literal_path(copy)],
            )
        rejected = self.database.execute(
            r"""SELECT line, lower(error_type::VARCHAR), csv_line FROM reject_errors
                WHERE NOT regexp_full_match(csv_line, '[\s,;|]*') ORDER BY line LIMIT 1"""
        ).fetchone()
        if rejected:
            line, fault, text = rejected
            raise ValueError(
                f"Line {line + n_title_lines} of {path} does not fit the header ({fault}): "
                f"{text.strip()[:80]!r}. Fix or remove it; a cell that holds the separator or a "
                "quote must be in double quotes."
            )
        header = self.database.execute("FROM cells LIMIT 1").fetchone()
        if header is None:
            raise ValueError(f"{path} is empty.")
        self.database.execute("DELETE FROM cells WHERE rowid = 0")
        self.first_row = 0
        self._describe([(name or "").strip() for name in header])


def _is_parquet(path: Path) -> bool:
    if not path.is_file():  # A pipe can be read only once.
        return False
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def _literal_path(path: Path) -> str:
    """A path that DuckDB takes neither for a pattern nor for a URL."""
    return glob.escape(str(path.resolve()))


def _copy_from_header(path: Path, copy: Path, known_column: str, encoding: str) -> int:
    """Copy the table as UTF-8 with plain line ends. Returns the number of lines left out."""
    cell = rf' *"?{re.escape(known_column)}"? *'
    header = re.compile(rf"^{cell}{_SEPARATOR}|{_SEPARATOR}{cell}({_SEPARATOR}|$)")
    try:
        with path.open(encoding=encoding) as source, copy.open("w", encoding="utf-8") as out:
            head = [line.lstrip("\ufeff") for line in itertools.islice(source, _MOST_TITLE_LINES)]
            start = next((number for number, line in enumerate(head) if header.search(line)), 0)
            out.writelines(head[start:])
            shutil.copyfileobj(source, out)
    except LookupError as error:
        raise ValueError(f"There is no encoding called {encoding!r}.") from error
    except UnicodeError as error:
        raise ValueError(
            f"{path} is neither Parquet nor {encoding} text. If it is a CSV file, give its "
            "encoding, such as --encoding cp1252 or --encoding utf-16."
        ) from error
    return start
