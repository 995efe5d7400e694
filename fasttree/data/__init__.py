"""Turn whatever is passed as X into a `Table`: columns of numbers, with a `Schema` to explain them.

How X becomes a table
---------------------
::

    open_table                  open_table.py     any X on this machine; takes out y and weights
      X is in memory
        table_from_memory       in_memory.py      at fit time: infers the schema
        conform_table           conform.py        later: reads X with a model's schema
          identify_input        inputs.py         array, list, frame, sparse matrix or GPU array?
          open_columns          dataframes.py     pandas, Polars or Arrow columns, without copies
          infer_formats         text_columns.py   finds the text that spells numbers or times
          read_cells                              reads a column in its format
          infer_column          column_types.py   one column -> its type and its numbers, or
          conform_column                          one column and a known type -> its numbers
      X is dicts, or a frame of one row
        conform_records         records.py        only with a model's schema
      X is files, or a large memory-mapped array
        open_stream             open_table.py     X as a `Stream` of parts; `files/` reads files
        infer_schema            parts_schema.py   one pass, with a column_summary.py for each column
        StreamedTable           streams.py        reads the parts again for each later pass
    count_only                  open_table.py     infers the types again, without rows of weight 0
    schema_after_warm_start     warm_start.py     refuses values that a model's schema would lose

What the modules define
-----------------------
::

    table.py            `Table`, and its forms in memory
    schema.py           `Schema`: the column labels, and each column's type
    cell_format.py      `CellFormat`: how a fit read a column's text
    column_types.py     the column types: `Numbers`, `Levels` (levels.py) and `Times` (times.py)
    numeric.py          conversion of cells to floats, which refuses to round
    parts.py            `Parts` and `PartedTable`, for tables that come in pieces
    target_columns.py   columns that are taken out of X to be targets or weights
    params.py           the checks of `max_bins` and `categorical_features`
    device_blocks.py    a table's rows on their way to the GPU
    mapped.py           memory-mapped arrays
    resident.py         releases the pages of large read-only maps
    value_blocks.py     the values that a binned table keeps of its lossy features
    memory.py           whether the bins will fit in memory

A *level* is one value of a categorical column. A *label* is a column's name, or its position if it
has none. A *part* is a run of consecutive rows. `fasttree.binning` takes over from the `Table`.
"""
