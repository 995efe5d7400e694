"""Sample weights and class weights, as one weight per row."""

import math
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from fasttree.device import to_host
from fasttree.training.vectors import RowBlocks, as_finite_floats, as_rows
from fasttree.validation import refuse

ClassWeight = str | Mapping[Any, float] | Sequence[Mapping[Any, float]] | None


def as_weights(sample_weight: Any, n_rows: int, n_threads: int) -> np.ndarray:
    vector = as_rows("sample_weight", to_host(sample_weight), n_rows)
    return as_finite_floats("sample_weight", vector, n_threads)


def read_sample_weights(sample_weight: Any, n_rows: int, n_threads: int) -> np.ndarray | None:
    """None, or (n_rows,) float64. This may be the caller's array: never write to it."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, float(sample_weight))
    weights = as_weights(sample_weight, n_rows, n_threads)
    check_weights("sample_weight", weights, RowBlocks(n_threads))
    return weights


def _min_and_sum(weights: np.ndarray) -> tuple[float, float]:
    with np.errstate(over="ignore"):
        return float(weights.min()), float(weights.sum())


def check_weights(source: str, weights: np.ndarray, blocks: RowBlocks) -> None:
    """`source` names the setting that they came from."""
    minima, totals = zip(*blocks.map(_min_and_sum, [weights]), strict=True)
    lowest = min(minima)
    if lowest < 0:
        row = np.asarray(np.flatnonzero(weights == lowest))[0]
        raise ValueError(f"Negative values in {source}: row {row} has {lowest}.")
    if sum(totals) == 0:
        raise ValueError(f"Every weight is zero after applying {source}; one must be positive.")
    if not math.isfinite(sum(totals)):
        raise ValueError(f"The weights from {source} add up to infinity; scale them down.")


def find_counted(weights: np.ndarray | None) -> np.ndarray | None:
    """`Table.counted` for rows of these weights."""
    return None if weights is None or weights.min() > 0 else np.asarray(weights > 0)


def total_weight(weights: np.ndarray, blocks: RowBlocks) -> float:
    return float(sum(blocks.map(np.sum, [weights])))


def _by_output(numbers: np.ndarray) -> np.ndarray:
    """Class numbers as (n_outputs, n_rows)."""
    return numbers.T if numbers.ndim > 1 else numbers[None]


def _balancing_factors(
    numbers: np.ndarray, n_classes: int, weights: np.ndarray | None, blocks: RowBlocks
) -> np.ndarray:
    """(n_classes,) for one output's `numbers`; 1 for the classes that have no weight there."""
    add_up = partial(np.bincount, minlength=n_classes)
    totals = np.sum(blocks.map(add_up, [numbers, weights]), axis=0)
    share = totals.sum() / np.count_nonzero(totals)
    return share / np.where(totals > 0, totals, share)


def balance(
    numbers: np.ndarray, n_classes: int, weights: np.ndarray | None, blocks: RowBlocks
) -> np.ndarray:
    """(n_rows,) weights with the same total, shared equally by the classes that have any.

    With several outputs, a row gets the product of the factors that would balance each.
    """
    factors = np.ones(n_classes)
    with np.errstate(over="ignore"):
        for output_numbers in _by_output(numbers):
            factors *= _balancing_factors(output_numbers, n_classes, weights, blocks)
    return _scale(numbers, factors, weights, blocks)


def _write_products(
    factors: np.ndarray, out: np.ndarray, numbers: np.ndarray, weights: np.ndarray | None
) -> None:
    first_output, *other_outputs = _by_output(numbers)
    with np.errstate(over="ignore", invalid="ignore"):
        factors.take(first_output, out=out, mode="clip")
        for output_numbers in other_outputs:
            out *= factors.take(output_numbers, mode="clip")
        if weights is not None:
            out *= weights


def _scale(
    numbers: np.ndarray, factors: np.ndarray, weights: np.ndarray | None, blocks: RowBlocks
) -> np.ndarray:
    """Each row's weight, times the factors of its classes."""
    scaled = blocks.compute(partial(_write_products, factors), [numbers, weights])
    check_weights("class_weight", scaled, blocks)
    return scaled


def class_labels(classes: np.ndarray) -> list[Any]:
    """The classes, as the keys of a user's dict would have them."""
    return list(classes) if classes.dtype.kind in "mM" else classes.tolist()


def _factors(class_weight: Mapping[Any, Any], classes: np.ndarray) -> np.ndarray:
    for label, factor in class_weight.items():
        if not isinstance(factor, Real) or not 0 <= float(factor) < math.inf:
            refuse(f"class_weight[{label!r}]", factor, "a finite number from 0")
    labels = class_labels(classes)
    unnamed = [label for label in labels if label not in class_weight]
    # Either alone is fine: a fold may lack a class, and a class may keep the weight 1.
    if unnamed and (unknown := class_weight.keys() - set(labels)):
        raise ValueError(
            f"class_weight names {sorted(unknown, key=repr)}, which y lacks, "
            f"and the classes {unnamed} are not in class_weight. Check the labels."
        )
    return np.array([class_weight.get(label, 1) for label in labels], np.float64)


def check_class_weight(class_weight: object, presets: Collection[str]) -> None:
    if class_weight is None or (isinstance(class_weight, str) and class_weight in presets):
        return
    listed = class_weight if isinstance(class_weight, list | tuple) else [class_weight]
    if not all(isinstance(entry, Mapping) for entry in listed):
        allowed = f"None, {', '.join(map(repr, presets))}, a dict from label to weight"
        refuse("class_weight", class_weight, allowed + " or a list of one for each output")


def apply_class_weight(
    class_weight: ClassWeight,
    classes: list[np.ndarray],
    numbers: np.ndarray,
    weights: np.ndarray | None,
    blocks: RowBlocks,
) -> np.ndarray | None:
    """`weights` times the weight of each row's classes. Any preset balances the classes."""
    if class_weight is None:
        return weights
    numbers = to_host(numbers)
    if isinstance(class_weight, str):
        return balance(numbers, sum(map(len, classes)), weights, blocks)
    listed = [class_weight] if isinstance(class_weight, Mapping) else class_weight
    if len(listed) != len(classes):
        refuse("class_weight", class_weight, f"a list of {len(classes)} dicts, one for each output")
    factors = np.concatenate(list(map(_factors, listed, classes)))
    return _scale(numbers, factors, weights, blocks)
