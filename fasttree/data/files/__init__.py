"""Read CSV, TSV, Parquet and Arrow files as one table, a batch at a time.

    files = open_files("parts/*.csv.gz", Reading(missing=("-999",)), target="y")
    files.columns           {name: FileColumn}, each with `kind`, `description` and Arrow `type`
    files.left_out          {name: reason}
    files.n_rows            the stored rows, or None where only a pass can tell (CSV)
    files.batches(names)    pyarrow Tables in file order; any number of passes; flat memory
    files.read(names)       all of them as one pyarrow Table
    files.n_skipped         rows that the latest pass skipped for want of a `target`
    files.parts()           picklable `Files` of one file or row group each, with the same columns

    files = open_files("new.csv", schema=fitted_schema)     # `columns` are then the model's
    for batch, kept in files.batches_keeping(["id"]): ...   # `kept` is as the file has it

A batch is never empty, and `as_table` and `Schema.conform` take it as they take any frame. Each
column is one chunk, of the same type in every batch and part:

    kind                     Arrow type                                   missing
    numbers                  as stored; float64 from text                 NaN, or null for integers
    booleans                 bool                                         null
    categories               dictionary; its values vary by batch         null
    ordered categories       ordered dictionary, with all levels always   null
    dates, times of day,     as stored; timestamp, time64 or duration     null
    durations                from text
    empty                    null

Opening reads the start of the text, and goes on only for columns which that leaves in doubt. A cell
that does not fit its column raises ValueError, from `open_files` or from the batch that holds it.
"""

from fasttree.data.files.opening import open_files
from fasttree.data.files.reading import FileColumn, Reading
from fasttree.data.files.stream import Files

__all__ = ["FileColumn", "Files", "Reading", "open_files"]
