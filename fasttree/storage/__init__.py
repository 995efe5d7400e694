"""Model files, saved tables and pickles: how they are written, read and checked.

An estimator's `save` and `fasttree fit` call `write_model`. `fasttree.load` calls `read_model`::

    write_model           model_file.py     picks the oldest version that can hold the model
      describe_model      model_state.py    a `Model` -> plain values and arrays
      schema_to_json      schema_json.py    the columns and their levels
      to_json             values_json.py    the user's own values: settings, classes and levels
      write_container     container.py      an uncompressed zip of JSON and .npy arrays
        replacing         atomic.py         writes under a temporary name, and then renames

    read_model            model_file.py
      open_container      container.py      checks the version, the shapes and the checksums
      restore_model       model_state.py    plain values and arrays -> a `Model`
        check_trees       validate.py       checks all that the kernels take on trust

`pickles` holds the same state of a model, without a container. `table_file` puts a `BinnedTable`
in a container, and checks it on the way back. Model files, table files and pickles each have their
own version number.
"""
