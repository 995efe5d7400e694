"""Check that a table's bins, if it has any, suit a model."""

from fasttree.binning.binned_table import BinnedTable
from fasttree.data.table import Table


def lossy_fingerprint(table: BinnedTable) -> str | None:
    """What identifies a table's edges, or None if it loses nothing, which spares the hash."""
    return None if table.lossless else table.fingerprint


def check_bins(table: Table, fingerprint: str | None) -> None:
    """Refuse bins that a threshold may cut through. `fingerprint` is that of the model's edges."""
    if isinstance(table, BinnedTable) and lossy_fingerprint(table) not in (None, fingerprint):
        raise ValueError(
            "This BinnedTable has other bin edges than those that the trees were fitted on, so "
            "predictions would be inexact. Pass the raw rows, or bin all rows once and index "
            "that table for both fit and predict."
        )
