"""Group a node's rows into the slots between which a feature may be cut.

A slot is usually a bin. Where a lossy feature's values are at hand, a node can look inside its
bins: it *zooms* into a feature that it holds few bins of, and it *refines* the winning cut.
"""

from typing import NamedTuple

import numpy as np

from fasttree_kernels import formulas


class Slots(NamedTuple):
    """The slot of each of a node's rows in one feature. Slots rise with the values.

    Attributes
    ----------
    numbers : ndarray of shape (n_rows,)
    missing : int
        The slot of NaN, which is the last.
    values : ndarray of shape (n_rows,), dtype float64, or None
        The rows' values, if the feature is lossy and they are at hand.
    is_zoomed : bool
        Whether the slots were made from the values, and are not the bins.
    """

    numbers: np.ndarray
    missing: int
    values: np.ndarray | None = None
    is_zoomed: bool = False

    @property
    def is_constant(self) -> bool:
        return bool((self.numbers == self.numbers[0]).all())


def _slots_of_values(numbers: np.ndarray, values: np.ndarray) -> Slots:
    """Slots from the `numbers` of the rows that have a value. The other rows' are ignored."""
    is_present = ~np.isnan(values)
    missing = int(numbers[is_present].max()) + 1
    return Slots(np.where(is_present, numbers, missing), missing, values, is_zoomed=True)


def _ranks(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1]


def _spread(values: np.ndarray, n_slots: int) -> np.ndarray:
    return formulas.value_slot(values, np.nanmin(values), np.nanmax(values), n_slots)


def _divide_bins(bins: Slots, held: np.ndarray) -> Slots:
    """Divide each of the `held` bins evenly, from the node's lowest value in it to its highest."""
    assert bins.values is not None
    n_slots = formulas.ZOOM_SLOTS // len(held)
    numbers = np.zeros(len(bins.numbers), np.intp)
    for rank, code in enumerate(held):
        in_bin = bins.numbers == code
        numbers[in_bin] = rank * n_slots + _spread(bins.values[in_bin], n_slots)
    return _slots_of_values(numbers, bins.values)


def zoom(bins: Slots, key: np.uint64, feature: int, is_random: bool) -> Slots:
    """The slots that a node searches: the `bins` themselves, unless its rows lie in few of them."""
    values = bins.values
    if values is None:
        return bins
    n_rows = len(values)
    held = np.unique(bins.numbers[bins.numbers != bins.missing]).astype(np.intp)
    if not (len(held) and formulas.zooms(n_rows, len(held), held[0], held[-1], is_random)):
        return bins
    if formulas.divides_bins(n_rows, is_random):
        return _divide_bins(bins, held)
    if is_random:
        threshold = formulas.random_between(key, feature, np.nanmin(values), np.nanmax(values))
        return _slots_of_values((values > threshold).astype(np.intp), values)
    return _slots_of_values(_ranks(values), values)


def refine(slots: Slots, left: int, right: int) -> Slots | None:
    """Divide the two slots beside a cut, and merge those on either side of them.

    Returns None if each of the two holds only one value, so that the cut cannot move.
    """
    values = slots.values
    if values is None or right == slots.missing:
        return None
    is_left = slots.numbers == left
    is_right = slots.numbers == right
    if all(values[side].min() == values[side].max() for side in (is_left, is_right)):
        return None
    n_slots = formulas.REFINE_SLOTS
    numbers = np.where(slots.numbers < left, 0, 2 * n_slots + 1)
    in_window = is_left | is_right
    if np.count_nonzero(in_window) <= formulas.FEW_ROWS:
        numbers[in_window] = 1 + _ranks(values[in_window])
    else:
        numbers[is_left] = 1 + _spread(values[is_left], n_slots)
        numbers[is_right] = 1 + n_slots + _spread(values[is_right], n_slots)
    return _slots_of_values(numbers, values)
