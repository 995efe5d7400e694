"""Sparse bins in a table's file: a member "sparse_<field>" for each array of `SparseBins`."""

import numpy as np

from fasttree.data.params import count_bins
from fasttree.storage.container import ContainerReader, ContainerWriter, require
from fasttree.storage.schema_json import integer_field
from fasttree_kernels.records import MAX_ROWS, Edges, SparseBins

_ARRAY_TYPES: dict[str, list[type]] = {
    "starts": [np.int64],
    "rows": [np.int32],
    "codes": [np.uint16],
    "values": [np.float32, np.float64],
    "zero_codes": [np.uint16],
}


def count_sparse_bytes(bins: SparseBins) -> int:
    return sum(getattr(bins, name).nbytes for name in _ARRAY_TYPES)


def write_sparse_bins(out: ContainerWriter, bins: SparseBins) -> None:
    out.metadata["sparse_rows"] = bins.n_rows
    for name in _ARRAY_TYPES:
        out.add(f"sparse_{name}", getattr(bins, name))


def _lie_in_their_bins(
    values: np.ndarray, codes: np.ndarray, features: np.ndarray, edges: Edges
) -> bool:
    firsts = edges.starts[features]
    is_missing = codes == edges.starts[features + 1] - firsts
    entries = firsts + codes - is_missing
    is_above_lower_bin = (codes == 0) | (values > edges.uppers[entries - 1])
    is_inside = is_above_lower_bin & (values <= edges.uppers[entries])
    return bool(np.where(is_missing, np.isnan(values), is_inside).all())


def _check(bins: SparseBins) -> None:
    n_rows, starts, rows, codes, values, zero_codes, edges = bins
    n_features = len(edges.lossless)
    is_shaped = starts.shape == (n_features + 1,) and zero_codes.shape == (n_features,)
    is_shaped = is_shaped and rows.shape == codes.shape == (starts[-1],)
    is_shaped = is_shaped and values.shape in (codes.shape, (0,))
    is_shaped = is_shaped and starts[0] == 0 and np.diff(starts).min() >= 0
    require(is_shaped, "its sparse cells have the wrong shapes")
    features = np.arange(n_features).repeat(np.diff(starts))
    rise = (rows[1:] > rows[:-1]) | (features[1:] > features[:-1])
    require(rise.all() and ((rows >= 0) & (rows < n_rows)).all(), "its sparse rows are misplaced")
    n_bins = np.diff(edges.starts)
    have_bins = (codes < (n_bins + edges.missing)[features]).all() and (zero_codes < n_bins).all()
    require(have_bins, "a column has a code without a bin")
    if len(values):
        lossy = np.flatnonzero(~edges.lossless)
        require((n_bins[lossy] == count_bins("auto")).all(), "its values do not suit its edges")
        is_lossy = ~edges.lossless[features]
        is_sound = _lie_in_their_bins(values[is_lossy], codes[is_lossy], features[is_lossy], edges)
        is_sound &= _lie_in_their_bins(np.zeros(len(lossy)), zero_codes[lossy], lossy, edges)
        require(is_sound and values.all(), "a column has a value outside its bin")


def read_sparse_bins(source: ContainerReader, edges: Edges) -> SparseBins:
    """The checked bins, in memory."""
    arrays = {name: source.array(f"sparse_{name}") for name in _ARRAY_TYPES}
    have_types = all(arrays[name].dtype in types for name, types in _ARRAY_TYPES.items())
    require(have_types, "its sparse cells have the wrong types")
    n_rows = integer_field(source.metadata, "sparse_rows", 1, MAX_ROWS)
    bins = SparseBins(n_rows=n_rows, edges=edges, **arrays)
    _check(bins)
    return bins
