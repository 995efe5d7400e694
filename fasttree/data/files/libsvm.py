"""Read libsvm files into a sparse matrix, with scikit-learn's parser."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from fasttree.data.files.paths import Found, find_files
from fasttree.data.files.signatures import read_signature
from fasttree.data.numeric import EXACT_LIMIT
from fasttree.data.schema import Schema

LABEL = "label"  # The name of the number that starts each line.


@dataclass(frozen=True)
class SparseRows:
    """The rows of libsvm files.

    Attributes
    ----------
    matrix : scipy.sparse.csr_matrix of shape (n_rows, n_features)
    labels : ndarray of shape (n_rows,)
        int64 if all are whole numbers, and otherwise float64.
    first_index : int
        The index that the files give to the matrix's first column: 0 or 1.
    """

    matrix: Any
    labels: np.ndarray
    first_index: int

    def __getitem__(self, rows: np.ndarray) -> "SparseRows":
        return replace(self, matrix=self.matrix[rows], labels=self.labels[rows])

    def take_columns(self, drop: Sequence[str], names: Sequence[str]) -> dict[str, np.ndarray]:
        """The columns with these `names`. Only the label has a name, and it is never a feature."""
        for name in (*drop, *names):
            if name != LABEL:
                raise ValueError(
                    f"A libsvm file has no column {name!r}. Its features have no names, and its "
                    f"target is called {LABEL!r}."
                )
        return dict.fromkeys(names, self.labels)


def open_if_libsvm(source: Any, schema: Schema | None = None) -> SparseRows | list[Found]:
    """The rows, if `source` stands for libsvm files. Otherwise its files, for `open_files`.

    With the `schema` of a fitted model, the matrix has that model's columns.
    """
    files = find_files(source)
    filled = [file for file in files if file.n_bytes]
    if not filled or read_signature(filled[0].path, filled[0].label)[0] != "libsvm":
        return files
    import scipy.sparse

    matrices, labels = zip(*map(_load, filled), strict=True)
    n_indices = max(matrix.shape[1] for matrix in matrices)
    for matrix in matrices:
        matrix.resize(matrix.shape[0], n_indices)
    matrix = matrices[0] if len(matrices) == 1 else scipy.sparse.vstack(matrices, "csr")
    first_index = _find_first_index(matrix, schema, filled[0].label)
    matrix.indices -= first_index
    # Columns beyond the model's held only zeros during the fit, so no tree splits them.
    matrix.resize(matrix.shape[0], schema.n_features if schema else n_indices - first_index)
    y = np.concatenate(labels)
    are_whole = ((np.abs(y) <= EXACT_LIMIT) & (y == y.round())).all()
    return SparseRows(matrix, y.astype(np.int64) if are_whole else y, first_index)


def _load(file: Found) -> tuple[Any, np.ndarray]:
    """One file's matrix, in which each index is the number of its column, and its labels."""
    from sklearn.datasets import load_svmlight_file

    _, compression = read_signature(file.path, file.label)
    try:
        with io.BufferedReader(pa.input_stream(file.path, compression)) as stream:
            if stream.peek(3).startswith("\ufeff".encode()):
                stream.read(3)
            return load_svmlight_file(stream, zero_based=True)
    except (ValueError, OverflowError, OSError) as error:
        raise ValueError(
            f"Cannot read {file.label} as libsvm, in which each line has one label and then "
            f"index:value pairs with rising indices: {error!s:.200}"
        ) from error


def _find_first_index(matrix: Any, schema: Schema | None, label: str) -> int:
    """Files count their columns from 0 or from 1, and do not say which."""
    has_zero = bool(matrix.nnz) and matrix.indices.min() == 0
    if schema is None:
        return 0 if has_zero else 1
    if schema.first_index == 1 and has_zero:
        raise ValueError(
            f"{label} counts its libsvm indices from 0, but the file that the model was fitted on "
            "had no index 0, and was counted from 1. Write both files in the same way."
        )
    if schema.first_index is not None:
        return schema.first_index
    # The model was fitted on a matrix, so only an index at either end of its columns can tell.
    last_index = matrix.shape[1] - 1
    if has_zero and last_index < schema.n_features:
        return 0
    if not has_zero and last_index == schema.n_features:
        return 1
    raise ValueError(
        f"The model was not fitted on a libsvm file, and the indices of {label} do not show "
        f"whether its {schema.n_features:,} features count from 0 or from 1. Read the file with "
        "scikit-learn's load_svmlight_file, giving n_features and zero_based, and pass the matrix."
    )
