"""Choose the rows that a fit is scored on: at random, by class, by group or by time."""

import numpy as np

_MIN_HELD_OUT = 2


def hold_out(
    n_rows: int, share: float, seed: int, strata: np.ndarray | None = None, units: str = "rows"
) -> np.ndarray:
    """(n_rows,) bool: a random `share` of the rows, or other `units`.

    `strata` (n_rows,) numbers the sets of rows that each give that share.
    """
    is_held_out = np.zeros(n_rows, bool)
    if not share:
        return is_held_out
    n_held_out = max(_MIN_HELD_OUT, round(share * n_rows))
    if n_held_out >= n_rows:
        raise ValueError(
            f"Holding out {n_held_out} of {n_rows} {units} leaves none to fit on. "
            "Give --test-size 0."
        )
    if strata is None:
        rows = np.arange(n_rows)
        sizes = np.array([n_rows])
    else:
        # NumPy sorts narrow integers in linear time.
        rows = strata.astype(np.min_scalar_type(strata.max())).argsort(kind="stable")
        sizes = np.bincount(strata)
    random = np.random.default_rng(seed)
    members = np.split(rows, sizes.cumsum()[:-1])
    for stratum, quota in zip(members, _apportion(n_held_out, sizes), strict=True):
        random.shuffle(stratum)
        is_held_out[stratum[:quota]] = True
    return is_held_out


def _apportion(total: int, sizes: np.ndarray) -> np.ndarray:
    """Split `total` in proportion to `sizes`, and round up those with the largest remainders."""
    quotas, remainders = np.divmod(total * sizes, sizes.sum())
    # A stratum gives its last row only if all others have been rounded up.
    order = np.lexsort((-remainders, quotas + 1 >= sizes))
    quotas[order[: total - quotas.sum()]] += 1
    return quotas


def class_strata(class_numbers: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Each row's stratum. Rows of weight 0 have their own, so their labels change nothing."""
    return class_numbers if weights is None else np.where(weights > 0, class_numbers + 1, 0)


def hold_out_groups(
    groups: np.ndarray, share: float, seed: int, strata: np.ndarray | None
) -> np.ndarray:
    """(n_rows,) bool: the rows of a random `share` of the groups.

    A group belongs to the rarest of its rows' strata.
    """
    n_groups = int(groups.max()) + 1
    group_strata = None
    if strata is not None:
        rarity = (-np.bincount(strata)).argsort(kind="stable").argsort()
        group_strata = np.zeros(n_groups, np.intp)
        np.maximum.at(group_strata, groups, rarity[strata])
    return hold_out(n_groups, share, seed, group_strata, "groups")[groups]


def hold_out_latest(times: np.ndarray, share: float, groups: np.ndarray | None) -> np.ndarray:
    """(n_rows,) bool: the latest rows, as near to `share` as equal times allow.

    Rows of one time stay together. With `groups`, each row counts as its group's earliest.
    """
    if not share:
        return np.zeros(len(times), bool)
    if groups is not None:
        first_times = np.full(groups.max() + 1, times.max())
        np.minimum.at(first_times, groups, times)
        times = first_times[groups]
    n_wanted = max(1, round(share * len(times)))
    boundary = np.partition(times, -n_wanted)[-n_wanted]
    choices = [mask for mask in (times >= boundary, times > boundary) if 0 < mask.sum() < len(mask)]
    if not choices:
        subject = "row has" if groups is None else "group begins at"
        raise ValueError(f"Every {subject} the same --time, so none is later than the others.")
    return min(choices, key=lambda mask: abs(mask.sum() - n_wanted))
