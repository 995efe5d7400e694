"""The table of workloads, with their targets, that drives the comparison and `pytest bench`."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from bench import measures
from bench.data import Arrays, AsItIs, Counts, Data, Generated, HeavyTail, Outputs, Real
from bench.extras import CONTENTS, FRAMES
from bench.libraries import LIBRARIES, Library, Model
from bench.report import (
    OURS,
    Table,
    each,
    excess_error,
    lead,
    megabytes,
    own,
    quotient,
    seconds,
    times,
)

SKLEARN = "scikit-learn"
EXACT = (OURS, SKLEARN)
DEEP = (*EXACT, "intelex")  # The boosters cannot grow a tree without a limit on its leaves.
TREES = (*DEEP, "LightGBM", "XGBoost", "HistGradientBoosting")
BINNED = tuple(name for name in TREES if name != SKLEARN)
FORESTS = (*DEEP, "YDF")
PEERS = tuple(name for name in LIBRARIES if name != OURS)

# The titles of the columns that have targets.
FIT, FIT_SKLEARN = "lead over the fastest peer", "lead over scikit-learn"
PREDICT, PREDICT_ONE = "lead on many rows", "lead on one row"
MEMORY, PICKLE = "smaller in memory", "smaller pickled"
ERROR, SPEED_UP = "excess over scikit-learn", "speed-up"
ERROR_BEST, COST = "excess over the better peer", "with over without"

# Sized so that scikit-learn takes seconds. Other tables get 10 trees.
FOREST_SIZES = {"nycflights": 6, "fremtpl2": 6, "diamonds": 30, "california": 30}
FOREST_SIZES |= {"adult": 50, "letter": 50}
LARGE_TABLES = ("covertype", "nycflights", "fremtpl2")
FRAME_FOREST_SIZES = {"nycflights": 10, "adult": 100, "fremtpl2": 10}
SMALL_MIXED_TABLES = ("adult", "california", "diamonds")


@dataclass(frozen=True)
class Workload:
    data: Data
    model: Model
    libraries: tuple[str, ...]
    targets: dict[str, float] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return f"{self.data}, {self.model}"


@dataclass(frozen=True)
class Suite:
    """`quick` suites are the ones for tuning speed."""

    title: str
    measure: Callable[[Library, Arrays], measures.Figures]
    tables: list[Table]
    workloads: list[Workload]
    quick: bool = True


_ERROR_TITLE = "Held-out error (share of wrong classes, or mean squared error)"
_error_text = "{:.4g}".format


def _errors(mean_target: float | None = None) -> Table:
    excess = excess_error(ERROR, SKLEARN, mean_target=mean_target)
    return Table(_ERROR_TITLE, [*each("error", _error_text, LIBRARIES), excess])


def _fit_tables(mean_target: float | None = None) -> list[Table]:
    leads = [lead(FIT, "fit", PEERS, mean_target), lead(FIT_SKLEARN, "fit", [SKLEARN])]
    return [Table("Time to fit", [*each("fit", seconds, LIBRARIES), *leads]), _errors()]


def _predict_table(title: str, figure: str, lead_title: str) -> Table:
    return Table(title, [*each(figure, seconds, LIBRARIES), lead(lead_title, figure, PEERS)])


_FOREST_USE = [
    _predict_table(f"Time to predict {measures.PREDICTED_ROWS:,} rows", "predict", PREDICT),
    _predict_table("Time to predict one row", "predict one", PREDICT_ONE),
    Table(
        "Model size",
        [
            *(own("in memory", megabytes, name, f"{name} in memory") for name in EXACT),
            lead(MEMORY, "in memory", [SKLEARN]),
            *(own("pickled", megabytes, name, f"{name} pickled") for name in EXACT),
            lead(PICKLE, "pickled", [SKLEARN]),
        ],
    ),
]


def _cost_table(title: str, text: Callable[[float], str]) -> Table:
    cost = quotient(COST, "with", "without", times, at_least=False)
    return Table(title, [own("without", text), own("with", text), cost])


def _forest(data: Data, model: Model, targets: dict[str, float]) -> Workload:
    shared = {PREDICT: 3, MEMORY: 3, PICKLE: 3} | (
        {PREDICT_ONE: 20} if model.n_trees == 100 else {}
    )
    return Workload(data, model, FORESTS, shared | targets)


def _completeness_suites(paths: list[Path]) -> dict[str, Suite]:
    """Real tables as they come, and the settings that other fast libraries lack."""
    plain = [
        (Generated(1_000_000), Model(max_depth=12)),
        (Generated(200_000), Model(20)),
        (Generated(200_000, 0), Model(10, min_samples_leaf=5)),
    ]
    n_rows = 100_000
    settings = [
        (Counts(n_rows), {"criterion": "poisson"}, 10),
        (Outputs(n_rows, classes=False), {}, 10),
        (Outputs(n_rows, classes=True), {}, 10),
        (Generated(n_rows, 0), {"ccp_alpha": 1e-4}, 10),
        (Generated(n_rows, 0), {"max_leaf_nodes": 256}, 10),
        (Generated(n_rows, 0), {"criterion": "absolute_error"}, 3),
    ]
    better_peer = excess_error(ERROR_BEST, SKLEARN, "YDF")
    return {
        "extras": Suite(
            "Missing values, weights, constraints, categories and frames",
            measures.extra,
            [_cost_table("Time to fit", seconds)],
            [
                Workload(data, replace(model, extra=name), (OURS,), {COST: target})
                for names, target, fits in ((CONTENTS, 1.5, plain), (FRAMES, 1.2, plain[:2]))
                for name in names
                for data, model in fits
            ],
        ),
        "forest-frames": Suite(
            "Random forests on tables as they are",
            measures.fit,
            [
                _fit_tables()[0],
                Table(_ERROR_TITLE, [*each("error", _error_text, LIBRARIES), better_peer]),
            ],
            [
                Workload(AsItIs(path), Model(n), (*EXACT, "YDF"), {FIT: 5, ERROR_BEST: 0.03})
                for path in paths
                if (n := FRAME_FOREST_SIZES.get(path.stem))
            ],
        ),
        "noise": Suite(
            "A further column of 1,000 levels of noise, over several splits",
            measures.noise,
            [_cost_table(_ERROR_TITLE, _error_text)],
            [
                Workload(AsItIs(path), model, (OURS,), {COST: 1.03})
                for path in paths
                if path.stem in SMALL_MIXED_TABLES
                for model in (Model(min_samples_leaf=20), Model(30))
            ],
            quick=False,
        ),
        "settings": Suite(
            "Poisson, several outputs, pruning, best-first growth and absolute error",
            measures.fit,
            [
                Table(
                    "Time to fit",
                    [*each("fit", seconds, EXACT), lead(FIT_SKLEARN, "fit", [SKLEARN])],
                ),
                _errors(),
            ],
            [
                # Leaves of 5, since scikit-learn's pruning takes time in the square of the nodes.
                Workload(data, Model(n, None, 5, tuple(own.items())), EXACT, {FIT_SKLEARN: target})
                for data, own, target in settings
                for n in (None, 4)
            ],
        ),
    }


def all_suites(folder: Path | None = None) -> dict[str, Suite]:
    """`folder` holds real tables as Parquet files. Without it, their workloads are left out."""
    paths = sorted(folder.glob("*.parquet")) if folder else []
    real = [Real(path, two_classes=path.stem == "covertype") for path in paths]
    real_forests = [(data, Model(FOREST_SIZES.get(data.path.stem, 10))) for data in real]
    million, depths = 1_000_000, [Model(max_depth=8), Model(max_depth=12)]
    generated_forests = [
        (Generated(500_000), Model(20)),
        (Generated(200_000, 0), Model(10, min_samples_leaf=5)),
        (Generated(20_000), Model(100)),
    ]
    odd_forests = [
        (Generated(20_000, n_features=2000), Model(10)),
        (Generated(50_000, n_classes=100), Model(10)),
    ]
    return {
        "tree": Suite(
            "One tree on a million rows",
            measures.fit,
            _fit_tables(),
            [
                Workload(
                    Generated(million, n, dtype=dtype), model, peers, {FIT: 10, FIT_SKLEARN: 100}
                )
                for model in depths
                for n in (2, 0)
                # scikit-learn rounds float64 to float32, and would spend half a minute again.
                for dtype, peers in (("float32", TREES), ("float64", BINNED))
            ],
        ),
        "tree-binned": Suite(
            "One tree from each library's own binned data",
            measures.fit_binned,
            _fit_tables(),
            [
                Workload(Generated(million, n), model, (OURS, "LightGBM", "XGBoost"), {FIT: target})
                for model in depths
                for n, target in ((2, 2), (0, 1.3))
            ],
        ),
        "tree-full": Suite(
            "One fully grown tree on a million rows",
            measures.fit,
            _fit_tables(),
            [Workload(Generated(million, n), Model(), DEEP, {FIT: 5}) for n in (2, 0)],
        ),
        "tree-real": Suite(
            "One tree on real tables",
            measures.fit,
            _fit_tables(mean_target=5),
            [
                Workload(data, model, libraries)
                for data in real
                if data.path.stem in LARGE_TABLES
                for model, libraries in ((Model(max_depth=10), TREES), (Model(), DEEP))
            ],
        ),
        "tree-small": Suite(
            "One tree on small tables",
            measures.fit,
            _fit_tables(),
            [
                Workload(Generated(n_rows, n), Model(), EXACT, {FIT_SKLEARN: 1})
                for n_rows in (100, 1000, 10_000)
                for n in (2, 0)
            ],
        ),
        "tree-accuracy": Suite(
            "One tree against exact CART, over five splits",
            measures.accuracy,
            [_errors(mean_target=0.01)],
            [
                Workload(data, model, EXACT, {ERROR: 0.03})
                for data in (*real, HeavyTail(100_000))
                for model in (Model(max_depth=10), Model(min_samples_leaf=20))
            ],
            quick=False,
        ),
        "memory": Suite(
            "Memory",
            measures.memory,
            [
                Table(
                    "Peak extra memory, as a share of X",
                    each("extra memory", "{:.0%}".format, TREES),
                )
            ],
            [
                Workload(
                    Generated(10 * million, n),
                    Model(max_depth=12),
                    (OURS, "LightGBM") if n else (OURS,),
                    {OURS: 0.6},
                )
                for n in (2, 0)
            ],
            quick=False,
        ),
        "start-up": Suite(
            "Compiling and starting",
            measures.start_up,
            [
                Table(
                    "Imports, the first fit and prediction ever, and what a later process adds",
                    [own(name, seconds) for name in ("imports", "first fit ever", "later start")],
                )
            ],
            [
                Workload(data, model, (OURS,), {"first fit ever": 15, "later start": 1})
                for data, model in ((Generated(million), depths[1]), generated_forests[2])
            ],
            quick=False,
        ),
        "forest": Suite(
            "Random forests",
            measures.forest,
            [*_fit_tables(mean_target=5), *_FOREST_USE],
            [
                *(_forest(*work, {FIT: 3, FIT_SKLEARN: 30}) for work in generated_forests[:2]),
                *(
                    _forest(*work, {FIT: 3})
                    for work in (generated_forests[2], *real_forests, *odd_forests)
                ),
            ],
        ),
        "forest-small": Suite(
            "Random forests on small tables",
            measures.forest,
            [*_fit_tables(), *_FOREST_USE],
            [
                replace(_forest(Generated(n_rows, n), Model(100), {FIT_SKLEARN: 8}), libraries=DEEP)
                for n_rows in (100, 1000, 5000)
                for n in (2, 0)
            ],
        ),
        "forest-accuracy": Suite(
            "Random forests against scikit-learn's, over three splits and seeds",
            measures.accuracy,
            [_errors(mean_target=0.01)],
            [
                Workload(data, model, EXACT, {ERROR: 0.03})
                for data, model in (
                    generated_forests[2],
                    *real_forests,
                    (HeavyTail(100_000), Model(10)),
                )
            ],
            quick=False,
        ),
        "threads": Suite(
            "Two threads against one",
            measures.threads,
            [
                Table(
                    "Time to fit",
                    [
                        own("fit on 1", seconds, title="1 thread"),
                        own("fit on 2", seconds, title="2 threads"),
                        quotient(SPEED_UP, "fit on 1", "fit on 2", times, at_least=True),
                    ],
                )
            ],
            [
                Workload(data, model, (OURS,), {SPEED_UP: 1.8})
                for data, model in (
                    *generated_forests,
                    (Generated(million), Model(1)),
                    (Generated(million), depths[1]),
                )
            ],
        ),
        **_completeness_suites(paths),
    }
