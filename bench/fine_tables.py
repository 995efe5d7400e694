"""Generated tables in which one feature matters more finely than 255 bins can tell."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bench.data import Arrays, Random, scaled

Columns = tuple[list[np.ndarray], np.ndarray]  # The features that matter, and the target.


def _time_series(random: Random, n_rows: int) -> Columns:
    """A random walk with a daily cycle, seen at 20,000 hours."""
    hour = random.integers(20_000, size=n_rows)
    walk = random.normal(0, 0.3, 20_000).cumsum()
    return [hour], walk[hour] + np.sin(hour * np.pi / 12) + random.normal(0, 0.3, n_rows)


def _bursts(random: Random, n_rows: int) -> Columns:
    """Times in 300 short bursts, each with a step in its middle."""
    burst = random.integers(300, size=n_rows)
    second = random.integers(200, size=n_rows)
    starts = np.sort(random.choice(16_000, 300, replace=False)) * 1000
    levels = random.normal(size=(300, 2))
    return [starts[burst] + second], levels[burst, second // 100] + random.normal(0, 0.3, n_rows)


def _coordinates(random: Random, n_rows: int) -> Columns:
    """Points in 30 towns, each with small districts of their own price."""
    town = random.integers(30, size=n_rows)
    places = random.uniform(0, 100, (30, 2))[town] + random.normal(0, 0.3, (n_rows, 2))
    price = np.sin(12 * places[:, 0]) * np.cos(12 * places[:, 1]) + random.normal(size=30)[town]
    return list(places.T), price + random.normal(0, 0.2, n_rows)


def _ids(random: Random, n_rows: int) -> Columns:
    """2,000 customers by number, each with an effect."""
    customer = random.integers(2000, size=n_rows)
    return [customer], random.normal(size=2000)[customer] + random.normal(0, 0.5, n_rows)


def _prices(random: Random, n_rows: int) -> Columns:
    """Four nearly equal prices, and a fifth."""
    price = 100 * np.exp(random.normal(size=n_rows))
    prices = price * (1 + random.normal(0, 0.001, (5, n_rows)))
    return list(prices[:4]), np.log(prices[4])


def _wave(random: Random, n_rows: int) -> Columns:
    x = random.uniform(-3, 3, n_rows)
    return [x], np.sin(20 * x) + random.normal(0, 0.01, n_rows)


def _surface(random: Random, n_rows: int) -> Columns:
    x, z = random.random((2, n_rows))
    return [x, z], np.sin(6 * x) * z + random.normal(0, 0.001, n_rows)


def _with_wrong_labels(random: Random, labels: np.ndarray) -> np.ndarray:
    return labels ^ (random.random(len(labels)) < 0.002)


def _top_class(random: Random, n_rows: int) -> Columns:
    x = random.random(n_rows)
    return [x], _with_wrong_labels(random, x > 0.999)


def _band_class(random: Random, n_rows: int) -> Columns:
    amount = random.uniform(0, 20_000, n_rows).round(2)
    return [amount], _with_wrong_labels(random, (amount >= 9950) & (amount < 10_000))


FINE_TABLES: dict[str, Callable[[Random, int], Columns]] = {
    "a time series": _time_series,
    "times in bursts": _bursts,
    "coordinates of towns": _coordinates,
    "customer numbers": _ids,
    "four nearly equal prices": _prices,
    "a wave, nearly without noise": _wave,
    "a surface, nearly without noise": _surface,
    "a class above 0.999": _top_class,
    "a class in a narrow band": _band_class,
}


@dataclass(frozen=True)
class Fine:
    """One of `FINE_TABLES` as float32, with two features of noise. As many rows are held out."""

    name: str
    n_rows: int = 100_000

    def __str__(self) -> str:
        return self.name

    def load(self, scale: float = 1) -> Arrays:
        n_train = scaled(self.n_rows, scale)
        random = np.random.default_rng(0)
        columns, y = FINE_TABLES[self.name](random, 2 * n_train)
        X = np.column_stack([*columns, *random.random((2, len(y)))]).astype(np.float32)
        is_classification = y.dtype == bool
        if is_classification:
            y = y.astype(np.int64)
            y[0] = 1 - y[1]  # Even a trial on a few rows has both classes.
        return Arrays(X, y, n_train, is_classification)


@dataclass(frozen=True)
class Shops:
    """A frame with a column of `n_levels` that each have an effect, and four numeric features."""

    n_levels: int
    n_rows: int = 200_000

    def __str__(self) -> str:
        return f"{self.n_levels:,} levels in {self.n_rows:,} rows"

    def load(self, scale: float = 1) -> Arrays:
        import pandas

        n_train = scaled(self.n_rows, scale)
        n_rows = n_train * 5 // 4
        random = np.random.default_rng(0)
        shop = random.integers(self.n_levels, size=n_rows)
        X = pandas.DataFrame(random.standard_normal((n_rows, 4), np.float32)).add_prefix("x")
        y = random.normal(size=self.n_levels)[shop] + X["x0"] / 2 + random.normal(0, 0.3, n_rows)
        X["shop"] = pandas.Categorical.from_codes(shop, [f"s{k}" for k in range(self.n_levels)])
        return Arrays(X, y.to_numpy(np.float64), n_train, False)
