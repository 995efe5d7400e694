"""Small tables with every kind of column and with awkward names, and trees grown on them."""

from functools import cache

import numpy as np
import pandas as pd
import sklearn.tree

from fasttree import DecisionTreeClassifier, from_sklearn

ODD_FEATURE = 'pipe 3" <wide> & \\N $a_b$ &lt;\\'
ODD_LEVEL = "</b><script>x</script>]]>"
ODD_CLASSES = ["o'clock\n\x1b[2J", 'say "no" $\\frac$']
SHOWN_CLASSES = ["o'clock\\n\\x1b[2J", ODD_CLASSES[1]]
GRADES = ["poor", "fair", "good", "fine", "best"]


def mixed_table(n_rows=300, seed=0):
    """Numbers, levels, ordered levels and dates, all with missing values, and a noisy target."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "size": rng.normal(size=n_rows),
            "edge": rng.choice([-np.inf, -1e300, 1e-9, 2e-9, 1.001, 1.002, np.inf], n_rows),
            "town": rng.choice(list("abcdefghijkl"), n_rows),
            "grade": pd.Categorical(rng.choice(GRADES, n_rows), GRADES, ordered=True),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 90, n_rows), "D"),
        }
    )
    return X.mask(rng.random(X.shape) < 0.15), rng.normal(size=n_rows)


@cache
def odd_tree():
    X = pd.DataFrame({ODD_FEATURE: [0, 0, 0, 1, 1, 1], "kind": [ODD_LEVEL, "b", "b"] * 2})
    y = np.array(ODD_CLASSES)[[1, 0, 0, 1, 1, 1]]
    return DecisionTreeClassifier(backend="reference", random_state=0).fit(X, y)


@cache
def bushy_tree():
    """26 classes, long names and depth 12; and its rows."""
    rng = np.random.default_rng(0)
    names = [f"Horizontal_Distance_To_The_Nearest_Thing_{number}" for number in range(3)]
    X = pd.DataFrame(rng.integers(0, 16, (400, 3)), columns=names)
    y = rng.choice([f"letter {chr(65 + number)}" for number in range(26)], len(X))
    return DecisionTreeClassifier(max_depth=12, random_state=0).fit(X, y), X


@cache
def chain(depth=1100):
    """A tree that splits one row off at each depth, and its rows."""
    X = np.arange(depth + 1.0)[:, None]
    return from_sklearn(sklearn.tree.DecisionTreeClassifier().fit(X, np.arange(depth + 1) % 2)), X
