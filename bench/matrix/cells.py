"""The cells. Each is the base cell, or the base forest, with the one change that its name gives."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from bench.data import Generated
from bench.extras import FRAMES
from bench.libraries import Model
from bench.matrix import operations, tables
from bench.matrix.forms import FORMS
from bench.matrix.tables import Chain, Changed, Words

# In the order of running: those that are usually fastest come first, so the rest stop early.
PEERS = HIST, LIGHTGBM, INTELEX, XGBOOST, SKLEARN, YDF = (
    *("HistGradientBoosting", "LightGBM", "intelex", "XGBoost", "scikit-learn", "YDF"),
)
_ROWS = 100_000
_TABLE, _NUMBERS = Generated(_ROWS), Generated(_ROWS, 0)
_TREE = Model(max_depth=8)
_FORESTS = (INTELEX, SKLEARN, YDF)
_SPARSE = _EXPLAINING = _SCRIPTED = (LIGHTGBM, XGBOOST, SKLEARN)


@dataclass(frozen=True)
class Cell:
    """`peers` are those that can do the work. `n_queried` rows are predicted or explained."""

    name: str = "base"
    data: Generated | Changed | Chain | Words = _TABLE
    model: Model = _TREE
    form: str = ""
    operation: Callable[[operations.Trial], tuple[float, float]] = operations.fit
    peers: tuple[str, ...] = PEERS
    n_queried: int = _ROWS

    @property
    def target(self) -> float | None:
        """The least lead over the fastest peer. Very sparse tables have none."""
        if isinstance(self.data, Words):
            return None
        return 1 if self.data.n_rows < 1000 else 2

    def credit(self, peer: str) -> str:
        """The library that does this cell's work for the peer's model."""
        if self.operation is operations.explain and peer == SKLEARN:
            return "shap"
        is_filed = self.operation in (operations.save, operations.load)
        return f"joblib, {peer}" if is_filed and peer in (HIST, INTELEX, SKLEARN) else peer

    def but(self, name: str, without: tuple[str, ...] = (), **changes: Any) -> "Cell":
        changed = replace(self, name=name, **changes)
        return replace(changed, peers=tuple(own for own in changed.peers if own not in without))


BASE = Cell()
FOREST = BASE.but("forest: base", model=Model(20), peers=_FORESTS)
_CHAIN = BASE.but(
    "depth: a chain of 255 leaves", data=Chain(_ROWS, 255, 28), model=Model(n_leaves=255)
)


def _shapes() -> list[Cell]:
    return [
        *(BASE.but(f"rows: {n:,}", data=Generated(n)) for n in (100, 1000, 10_000, 1_000_000)),
        # The others lose to these at a million rows, and would take a minute to do so again.
        BASE.but("rows: 10,000,000", data=Generated(10_000_000), peers=(HIST, LIGHTGBM)),
        *(BASE.but(f"columns: {n}", data=Generated(_ROWS, n_features=n)) for n in (1, 4, 200)),
        BASE.but("columns: 5,000, on 5,000 rows", data=Generated(5000, n_features=5000)),
    ]


def _values() -> list[Cell]:
    kinds = {
        "all continuous": (tables.continuous, ()),
        "one-hot, in 100 columns": (tables.one_hot, ()),
        "nine tenths zero": (tables.mostly_zero, ()),
        "heavy-tailed": (tables.heavy_tailed, ()),
        "sorted": (tables.sorted_rows, ()),
        "half missing": (tables.half_missing, (INTELEX,)),
        "7 columns of 1,000 levels": (tables.many_levels, (INTELEX, HIST)),
    }
    return [
        BASE.but(f"values: {name}", unable, data=Changed(_TABLE, change))
        for name, (change, unable) in kinds.items()
    ]


def _targets() -> list[Cell]:
    """LightGBM and HistGradientBoosting would grow a tree for each class or output."""
    outputs = Changed(_NUMBERS, tables.twenty_outputs)
    return [
        BASE.but("target: regression", data=_NUMBERS),
        *(
            BASE.but(f"target: {n} classes", (HIST, LIGHTGBM), data=Generated(_ROWS, n))
            for n in (10, 100)
        ),
        # XGBoost's histograms would take over 100 MB a node.
        BASE.but("target: 1,000 classes", data=Generated(_ROWS, 1000), peers=_FORESTS),
        BASE.but("target: 1:1,000 imbalance", data=Changed(_NUMBERS, tables.rare_class)),
        BASE.but("target: 20 outputs", data=outputs, peers=(XGBOOST, SKLEARN)),
    ]


def _depths() -> list[Cell]:
    return [
        *(BASE.but(f"depth: {depth}", model=Model(max_depth=depth)) for depth in (1, 12)),
        BASE.but("depth: fully grown", (LIGHTGBM,), model=Model()),
        _CHAIN,
        BASE.but(
            "depth: a chain of 4,000 rows of 1 column",
            data=Chain(4000, 4000, 1),
            model=Model(),
            peers=(SKLEARN, YDF),  # 255 bins cannot hold it.
        ),
    ]


def _interfaces() -> list[Cell]:
    arrays = [form for form in FORMS if form.endswith("order") and form != "float32, C order"]
    zeros = Changed(_TABLE, tables.mostly_zero)
    command = BASE.but("", peers=_SCRIPTED)
    return [
        *(BASE.but(f"array: {form}", form=form) for form in arrays),
        *(BASE.but(f"frame: {form.split()[0]}", form=form) for form in FRAMES),
        *(
            BASE.but(f"sparse: {form}, nine tenths zero", data=zeros, form=form, peers=_SPARSE)
            for form in ("CSR", "CSC")
        ),
        BASE.but("sparse: 5,000 columns, 99.7% zero", data=Words(_ROWS, 5000), peers=_SPARSE),
        *(
            BASE.but(f"file: {name}", operation=partial(operations.fit_file, name.lower()))
            for name in ("CSV", "Parquet")
        ),
        command.but("command line: fit a CSV file", operation=operations.fit_command),
        command.but("command line: predict a CSV file", operation=operations.predict_command),
    ]


def _uses(base: Cell, group: str, n_explained: int) -> list[Cell]:
    predict = base.but(f"{group}: predict {_ROWS:,} rows", operation=operations.predict)
    return [
        predict,
        predict.but(f"{group}: predict 1 row", n_queried=1),
        base.but(
            f"{group}: explain {n_explained:,} rows",
            operation=operations.explain,
            peers=tuple(peer for peer in base.peers if peer in _EXPLAINING),
            n_queried=n_explained,
        ),
        base.but(f"{group}: save", operation=operations.save),
        base.but(f"{group}: load", operation=operations.load),
    ]


def _forests() -> list[Cell]:
    return [
        FOREST,
        FOREST.but("forest: 100 rows", data=Generated(100)),
        FOREST.but("forest: one-hot, in 100 columns", data=Changed(_TABLE, tables.one_hot)),
        FOREST.but("forest: regression, on 20,000 rows", data=Generated(20_000, 0)),
        FOREST.but("forest: 100 classes, on 20,000 rows", data=Generated(20_000, 100)),
        FOREST.but(
            "forest: sparse, 20,000 columns, 99.9% zero", data=Words(5000, 20_000), peers=(SKLEARN,)
        ),
        *_uses(FOREST, "forest", 20),
    ]


CELLS = [
    BASE,
    *_shapes(),
    *_values(),
    *_targets(),
    *_depths(),
    *_interfaces(),
    *_uses(BASE, "tree", 20_000),
    BASE.but("tree: predict a pandas frame", form="pandas frame", operation=operations.predict),
    # The exact peers would take minutes to fit the chain first.
    _CHAIN.but("tree: predict with a chain", (SKLEARN, YDF), operation=operations.predict),
    *_forests(),
]
