"""Turn `replace`, `class_samples` and `groups` into the pools that each tree draws from."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from fasttree.data.levels import factorize_objects
from fasttree.data.numeric import is_missing
from fasttree.device import to_host
from fasttree.sampler import Sampler, usual_count
from fasttree.training.vectors import as_rows
from fasttree.training.weights import class_labels
from fasttree.validation import check_count, is_fraction, is_integer, refuse
from fasttree_kernels.records import MAX_ROWS, Targets

ClassSamples = str | Mapping[Any, int] | None


def read_groups(groups: Any, n_rows: int) -> np.ndarray:
    """(n_rows,) int32. Groups are numbered by their first rows, so their names change no tree."""
    names = as_rows("groups", to_host(groups), n_rows)
    if names.dtype.kind == "O":
        column = factorize_objects(names, "groups")
        names = column.codes
        lacks_name = np.array([is_missing(name) for name in column.values])[names]
    else:
        lacks_name = names != names
    if lacks_name.any():
        raise ValueError(f"groups has a missing value in row {lacks_name.argmax()}.")
    _, first_rows, numbers = np.unique(names, return_index=True, return_inverse=True)
    return first_rows.argsort().argsort().astype(np.int32)[numbers]


def check_max_samples(max_samples: Any) -> None:
    if not (
        max_samples is None or is_integer(max_samples, 1) or is_fraction(max_samples, math.inf)
    ):
        refuse("max_samples", max_samples, "None, an integer from 1 or a positive fraction")


def _pool_of_groups(pool_of_rows: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """(n_groups,) the pool of each group's rows. As for a row, -1 means none."""
    pool_of_groups = np.full(groups.max() + 1, -1, pool_of_rows.dtype)
    np.maximum.at(pool_of_groups, groups, pool_of_rows)
    differs = (pool_of_rows >= 0) & (pool_of_rows != pool_of_groups[groups])
    if differs.any():
        raise ValueError(
            "class_samples with groups needs one class in each group, but the group of row "
            f"{differs.argmax()} has several. Use class_weight instead."
        )
    return pool_of_groups


def _find_pools(pool_of_units: np.ndarray, n_pools: int) -> list[np.ndarray]:
    """The units of each pool, rising."""
    # NumPy sorts narrow integers by radix, in linear time.
    shifted = (pool_of_units + 1).astype(np.min_scalar_type(n_pools))
    ends = np.bincount(shifted, minlength=n_pools + 1).cumsum()
    return np.split(shifted.argsort(kind="stable").astype(np.uint32), ends[:-1])[1:]


def _equal_count(settings: Mapping[str, Any], sizes: list[int]) -> int:
    """The draws from each pool. A number is that of all, and a fraction is of the smallest."""
    max_samples = settings["max_samples"]
    filled = [size for size in sizes if size]
    if max_samples is None:
        return usual_count(min(filled), settings["replace"])
    if is_integer(max_samples):
        return max(1, int(max_samples) // len(filled))
    return max(1, int(min(float(max_samples) * min(filled), MAX_ROWS + 1)))


def _given_counts(settings: Mapping[str, Any], labels: list[Any], sizes: list[int]) -> list[int]:
    """The draws from each class. One that `class_samples` does not name has the usual count."""
    given = settings["class_samples"]
    if settings["max_samples"] is not None:
        refuse("max_samples", settings["max_samples"], "None if class_samples is a dict of counts")
    if unknown := given.keys() - set(labels):
        raise ValueError(f"class_samples names {sorted(unknown, key=repr)}, which y lacks.")
    return [
        check_count(f"class_samples[{label!r}]", given[label], 1)
        if label in given
        else usual_count(size, settings["replace"])
        for label, size in zip(labels, sizes, strict=True)
    ]


def make_sampler(
    settings: Mapping[str, Any],
    classes: list[np.ndarray],
    targets: Targets,
    groups: np.ndarray | None,
) -> Sampler:
    """A unit whose rows all have weight 0 is in no pool. Arrays on a cluster are fetched."""
    class_samples = settings.get("class_samples")
    n_rows = len(targets.values)
    weights = None if targets.weights is None else np.array(targets.weights)
    if class_samples is None:
        labels = [None]
        pool_of_units = np.zeros(n_rows, np.int32)
    elif len(classes) > 1:
        refuse("class_samples", class_samples, "None for several outputs")
    else:
        labels = class_labels(classes[0])
        pool_of_units = np.asarray(to_host(targets.values))
    if weights is not None:
        pool_of_units = np.where(weights > 0, pool_of_units, -1)
    if groups is not None:
        pool_of_units = _pool_of_groups(pool_of_units, groups)

    pools = _find_pools(pool_of_units, len(labels))
    sizes = [len(pool) for pool in pools]
    if isinstance(class_samples, Mapping):
        counts = _given_counts(settings, labels, sizes)
    else:
        counts = [_equal_count(settings, sizes)] * len(pools)
    filled = np.flatnonzero(sizes).tolist()
    for number in filled:
        if counts[number] > sizes[number] and not settings["replace"]:
            units = "rows" if groups is None else "groups"
            place = "" if class_samples is None else f" of class {labels[number]!r}"
            raise ValueError(
                f"With replace=False, a tree cannot draw {counts[number]:,} of the "
                f"{sizes[number]:,} {units}{place}. Ask for fewer, or use replace=True."
            )
    if sum(counts) > MAX_ROWS:
        raise ValueError(f"These settings ask for more than {MAX_ROWS} draws a tree.")
    is_one_pool = max(sizes) == len(pool_of_units)
    return Sampler(
        n_rows,
        counts=tuple(counts[number] for number in filled),
        replace=bool(settings["replace"]),
        pools=None if is_one_pool else tuple(pools[number] for number in filled),
        groups=groups,
        weights=weights,
    )
