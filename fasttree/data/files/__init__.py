"""Read CSV, TSV, Parquet, Arrow and .xlsx files as one table, a batch at a time.

`open_files` gives `Files`, whose docstring says how to read them. A batch is never empty, and the
rest of `fasttree.data` takes it as it takes any frame. Each column is one chunk, of the same type
in every batch and part::

    kind                     Arrow type                                   missing
    numbers                  as stored; float64 from text                 NaN, or null for integers
    booleans                 bool                                         null
    categories               dictionary; its values vary by batch         null
    ordered categories       ordered dictionary, with all levels always   null
    dates, times of day,     as stored; timestamp, time64 or duration     null
    durations                from text
    empty                    null

How a file is read
------------------
The command line calls `open_files` itself. A path given to `fit` or `bin_table` comes here through
`FileFeatures` in fasttree/data/streams.py. Both first ask `open_if_libsvm` (libsvm.py), since those
files become a sparse matrix and not batches.

Opening makes a `FileColumn` (file_column.py) for each column, which says how to read it. It looks
at the start of the text, and reads on only for columns that are still in doubt::

    open_files              opening.py        takes the user's `Reading` (options.py)
      find_files            paths.py          folders, patterns and pipes -> a list of files
      open_source           file_formats.py   each file's format and column names
        read_signature      signatures.py     the format and compression, from the first bytes
        TextFile            csv_text.py       any encoding, or a sheet (workbooks.py), as UTF-8
        sniff_dialect       csv_dialect.py    a CSV file's header line and separator
          check_header      csv_header.py     refuses a header or title that may be a row
      decide_columns        decide.py         as a fitted model or the user says, or else:
        column_as_stored    stored_types.py   columns that Parquet or Arrow files give a type
        ColumnInference     infer.py          columns of text; near_misses.py if no format fits

Each pass then reads raw cells and converts them::

    Files.batches           batches.py        reads ahead on other threads (prefetch.py)
      Source.batches        file_formats.py   a `RawBatch` of cells, as the file stores them
        read_blocks         csv_blocks.py     CSV text -> cells; plain numbers come as float64
          find_last_row     csv_quotes.py     where text can be cut, to parse it on several threads
        refuse_total        totals.py         a spreadsheet's last row of sums
      convert_column        convert.py        cells -> the column's type
        parse_cells         parse.py          text -> numbers, booleans or times (parse_times.py)

A cell that does not fit its column raises ValueError, from `open_files` or from its batch
(cell_errors.py). The text of frames comes to infer.py and convert.py from data/text_columns.py.
"""

from fasttree.data.files.batches import Files
from fasttree.data.files.file_column import FileColumn
from fasttree.data.files.opening import open_files
from fasttree.data.files.options import Reading

__all__ = ["FileColumn", "Files", "Reading", "open_files"]
