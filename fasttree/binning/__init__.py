"""Turn a `Table` of numbers into bins: edges for each feature, and a code for each cell.

    bin_in_process                  build.py          gives a `BinnedTable` (binned_table.py)
      make_bins, find_edges         passes.py         runs the steps below
        1. choose_edges             edges.py          places edges on a sample of the rows
        2. encode_on_cpu, ...       encoders.py       encodes every row (GPU: device_encoder.py)
        3. recut_tails              tails.py          cuts the bins of long tails again
        4. steps 1 and 2 again, for the features that the sample misjudged
      view_values, write_columns    values.py         keep lossy features' values (max_bins="auto")
        ScratchColumns              scratch.py        holds copies, in memory or in a nameless file
    rank_table                      ranks.py          bins a short, wide table, and keeps no edges

Step 2 also lists the *missed* values, which the sample did not foresee. Steps 3 and 4 work from
that list. A feature is *lossless* if it has one bin per value, and *lossy* otherwise. Only
*counted* rows, those of positive weight, decide the edges. All rows get codes.
"""
