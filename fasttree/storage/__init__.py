"""Model files, saved tables and pickles: how they are written, read and checked.

`model_file` and `table_file` each put their content into a `container`, which `atomic` writes.
`model_state` turns a model into plain values and arrays, for its file and for `pickles` alike.
`schema_json` and `values_json` do so for columns and for the user's own values. On the way back,
`validate` checks all that the kernels take on trust.
"""
