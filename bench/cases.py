"""The table of all benchmarks, in the order of bench/results.md.

A suite is one call of `suite`, and a case is one call of the `add` that it returns.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import Any

from bench import data
from bench.data import REGRESSION, Chain, Changed, Generated, HeavyTail, Real, Survey, Words
from bench.fine_tables import FINE_TABLES, Fine, Shops
from bench.libraries import (
    BOOSTER,
    HIST,
    INTELEX,
    LIGHTGBM,
    OURS,
    SHAP,
    SKLEARN,
    XGBOOST,
    YDF,
    Model,
)
from bench.measures import (
    anomalies,
    cluster,
    files,
    fitting,
    gpu,
    installs,
    kernel_limit,
    models,
    processes,
    quantiles,
    sampling,
    serving,
    sparse,
)
from bench.sparse_tables import OneHot, Text, Wide, Zipf
from bench.suite import Case, Suite, Table, each_library, excess_error, fastest_peer, lead
from bench.suite import figure_column as column

SUITES: dict[str, Suite] = {}


def suite(name: str, *arguments: Any, **keywords: Any) -> Callable[..., None]:
    """Enter a `Suite`, and return a function that adds a `Case` to it."""
    SUITES[name] = Suite(*arguments, **keywords)
    return lambda *fields, **named: SUITES[name].cases.append(Case(*fields, **named))


DEEP_PEERS = (SKLEARN, INTELEX)  # The boosters cannot grow a tree without a limit on its leaves.
BINNED_PEERS = (INTELEX, LIGHTGBM, XGBOOST, HIST)
TREE_PEERS = (SKLEARN, *BINNED_PEERS)
FOREST_PEERS = (*DEEP_PEERS, YDF)

# ---- Data and models that several suites use

ROWS, MILLION = 100_000, 1_000_000
TASKS = (2, REGRESSION)
CLASSES, NUMBERS = Generated(ROWS), Generated(ROWS, REGRESSION)
DEPTH_8, DEPTH_10, DEPTH_12 = (Model(max_depth=depth) for depth in (8, 10, 12))
FULLY_GROWN = Model()
LEAVES_OF_20 = Model(min_samples_leaf=20)
LARGE_TREE = (Generated(MILLION), DEPTH_12)
LARGE_FOREST = (Generated(500_000), Model(20))
REGRESSION_FOREST = (Generated(200_000, REGRESSION), Model(10, min_samples_leaf=5))
SMALL_FOREST = (Generated(20_000), Model(100))
REAL = {name: Real(name, two_classes=name == "covertype") for name in data.REAL_TABLES}
REAL_FRAMES = {name: Real(name, as_frame=True) for name in data.REAL_TABLES}
# Sized so that scikit-learn takes seconds.
N_TREES = {"adult": 50, "california": 30, "covertype": 10, "diamonds": 30}
N_TREES |= {"fremtpl2": 6, "letter": 50, "nycflights": 6}
REAL_FORESTS = [(REAL[name], Model(n_trees)) for name, n_trees in N_TREES.items()]

# ---- Report tables that several suites use, and the titles of their columns that have targets

OVER_BEST, OVER_SKLEARN = "lead over the fastest peer", "lead over scikit-learn"
EXCESS, EXCESS_OVER_BEST = "excess over scikit-learn", "excess over the better peer"
ERROR_CAPTION = "Held-out error (share of wrong classes, or mean squared error)"
TIMES, ERRORS = each_library("seconds"), each_library("error")
LEAD = lead("lead", "seconds")
SKLEARN_LEAD = lead(OVER_SKLEARN, "seconds", [SKLEARN], has_mean=True)


def error_table(mean_target: float | None = None) -> Table:
    return Table(ERROR_CAPTION, [*ERRORS, excess_error(EXCESS, [SKLEARN], mean_target)])


def fit_table(mean_target: float | None = None) -> Table:
    best_lead = lead(OVER_BEST, "seconds", has_mean=True, mean_target=mean_target)
    return Table("Time to fit", [*TIMES, best_lead, SKLEARN_LEAD])


def lead_table(caption: str, figure: str, title: str, **mean: Any) -> Table:
    return Table(caption, [*each_library(figure), lead(title, figure, **mean)])


FIT_TABLES = [fit_table(), error_table()]
SIZES = Table("Model size", [])
for size in ("in memory", "pickled"):
    SIZES.columns.extend(column(size, f"{name} {size}", name) for name in (OURS, SKLEARN))
    SIZES.columns.append(lead(f"smaller {size}", size, has_mean=True))
USE_TABLES = [
    lead_table(
        f"Time to predict {ROWS:,} rows",
        "predict",
        "lead on many rows",
        has_mean=True,
        mean_target=5,
    ),
    lead_table("Time to predict one row", "predict one", "lead on one row", has_mean=True),
    SIZES,
]

# ---- The matrix: each case is the base case, or the base forest, with the change that it names

MATRIX_COLUMNS = [column("seconds", OURS), fastest_peer("fastest peer", "credit")]
MATRIX_COLUMNS += [fastest_peer("its time", "seconds"), LEAD]
MATRIX_COLUMNS += [column("error", "held-out error"), fastest_peer("the peer's", "error")]
MATRIX_TABLE = Table("Time, with the worst lead first", MATRIX_COLUMNS)
suite("matrix", "One change at a time", [MATRIX_TABLE], budget=0.4, is_matrix=True)

# The peers that are usually fastest run first, so that the rest can be stopped early.
BASE = Case(fitting.fit, CLASSES, DEPTH_8, (HIST, LIGHTGBM, INTELEX, XGBOOST, SKLEARN, YDF))
FOREST = replace(BASE, model=Model(20), peers=(INTELEX, SKLEARN, YDF))
CHAIN = replace(BASE, data=Chain(ROWS, 255, 28), model=Model(max_leaves=255))
VERSATILE = replace(BASE, peers=(LIGHTGBM, XGBOOST, SKLEARN))  # For sparse tables and scripts.


def vary(base: Case, name: str, without: tuple = (), target: int | None = 2, **changes) -> None:
    """Add a changed case to the matrix, `without` some peers, and with a `target` for its lead."""
    case = replace(base, name=name, targets={"lead": target} if target else {}, **changes)
    case.peers = tuple(peer for peer in case.peers if peer not in without)
    SUITES["matrix"].cases.append(case)


vary(BASE, "base")
vary(BASE, "rows: 100", data=Generated(100), target=1)
for n_rows in (1000, 10_000, MILLION):
    vary(BASE, f"rows: {n_rows:,}", data=Generated(n_rows))
# The others lose to these at a million rows, and would take a minute to do so again.
vary(BASE, "rows: 10,000,000", data=Generated(10 * MILLION), peers=(HIST, LIGHTGBM))
for n_features in (1, 4, 200):
    vary(BASE, f"columns: {n_features}", data=Generated(ROWS, n_features=n_features))
vary(BASE, "columns: 5,000, on 5,000 rows", data=Generated(5000, n_features=5000))
UNABLE = {"half missing": (INTELEX,), "7 columns of 1,000 levels": (INTELEX, HIST)}
for change in (*data.NEW_VALUES, "sorted"):
    vary(BASE, f"values: {change}", UNABLE.get(change, ()), data=Changed(CLASSES, change))
vary(BASE, "target: regression", data=NUMBERS)
# LightGBM and HistGradientBoosting would grow a tree for each class or output.
vary(BASE, "target: 10 classes", (HIST, LIGHTGBM), data=Generated(ROWS, 10))
vary(BASE, "target: 100 classes", (HIST, LIGHTGBM), data=Generated(ROWS, 100))
# XGBoost's histograms would take over 100 MB a node.
vary(BASE, "target: 1,000 classes", (HIST, LIGHTGBM, XGBOOST), data=Generated(ROWS, 1000))
vary(BASE, "target: 1:1,000 imbalance", data=Changed(NUMBERS, "a rare class"))
vary(BASE, "target: 20 outputs", data=Changed(NUMBERS, "20 outputs"), peers=(XGBOOST, SKLEARN))
vary(BASE, "depth: 1", model=Model(max_depth=1))
vary(BASE, "depth: 12", model=DEPTH_12)
vary(BASE, "depth: fully grown", (LIGHTGBM,), model=FULLY_GROWN)
vary(CHAIN, "depth: a chain of 255 leaves")
LONG_CHAIN = Case(fitting.fit, Chain(4000, 4000, 1), peers=(SKLEARN, YDF))  # Beyond 255 bins.
vary(LONG_CHAIN, "depth: a chain of 4,000 rows of 1 column")
for form in data.ARRAYS:
    if form != "float32, C order":
        vary(BASE, f"array: {form}", form=form)
for form in data.FRAMES:
    vary(BASE, f"frame: {form.split()[0]}", form=form)
MOSTLY_ZERO = Changed(CLASSES, "nine tenths zero")
for form in ("CSR", "CSC"):
    vary(VERSATILE, f"sparse: {form}, nine tenths zero", data=MOSTLY_ZERO, form=form)
vary(VERSATILE, "sparse: 5,000 columns, 99.7% zero", data=Words(ROWS, 5000))
vary(BASE, "file: CSV", measure=files.fit_file, options={"suffix": "csv"})
vary(BASE, "file: Parquet", measure=files.fit_file, options={"suffix": "parquet"})
vary(VERSATILE, "command line: fit a CSV file", measure=processes.fit_command)
vary(VERSATILE, "command line: predict a CSV file", measure=processes.predict_command)
vary(FOREST, "forest: base")
vary(FOREST, "forest: 100 rows", data=Generated(100), target=1)
ONE_HOT = Changed(CLASSES, "one-hot, in 100 columns")
vary(FOREST, "forest: one-hot, in 100 columns", data=ONE_HOT)
vary(FOREST, "forest: regression, on 20,000 rows", data=Generated(20_000, REGRESSION))
vary(FOREST, "forest: 100 classes, on 20,000 rows", data=Generated(20_000, 100))
WORDS = replace(FOREST, data=Words(5000, 20_000), peers=(SKLEARN,))
vary(WORDS, "forest: sparse, 20,000 columns, 99.9% zero")
for base, kind, n_rows in ((BASE, "tree", 20_000), (FOREST, "forest", 20)):
    vary(base, f"{kind}: predict {ROWS:,} rows", measure=models.predict)
    vary(base, f"{kind}: predict 1 row", measure=models.predict, options={"n_rows": 1})
    explain = replace(base, measure=models.explain, options={"n_rows": n_rows})
    vary(explain, f"{kind}: explain {n_rows:,} rows", (HIST, INTELEX, YDF))
    target = 2 if base is FOREST else None  # For one small tree, the disk decides.
    vary(base, f"{kind}: save", target=target, measure=models.save)
    vary(base, f"{kind}: load", target=target, measure=models.load)
vary(BASE, "tree: predict a pandas frame", measure=models.predict, form="pandas frame")
# The exact peers would take minutes to fit the chain first.
vary(CHAIN, "tree: predict with a chain", (SKLEARN, YDF), measure=models.predict)

# ---- Fits

add = suite("tree", "One tree on a million rows", [fit_table(mean_target=15), error_table()])
for model, task in product((DEPTH_8, DEPTH_12), TASKS):
    targets = {OVER_BEST: 12, OVER_SKLEARN: 100}
    add(fitting.fit, Generated(MILLION, task), model, TREE_PEERS, targets)
    # scikit-learn rounds float64 to float32, and would spend half a minute again.
    add(fitting.fit, Generated(MILLION, task, dtype="float64"), model, BINNED_PEERS, targets)

add = suite("tree-binned", "One tree from each library's binned data", FIT_TABLES)
for model, task in product((DEPTH_8, DEPTH_12), TASKS):
    targets = {OVER_BEST: 1.3 if task == REGRESSION else 2}
    add(fitting.fit_binned, Generated(MILLION, task), model, (LIGHTGBM, XGBOOST), targets)

add = suite("tree-full", "One fully grown tree on a million rows", FIT_TABLES)
for task in TASKS:
    add(fitting.fit, Generated(MILLION, task), FULLY_GROWN, DEEP_PEERS, {OVER_BEST: 5})

add = suite("tree-real", "One tree on real tables", [fit_table(mean_target=5), error_table()])
for name in ("covertype", "fremtpl2", "nycflights"):
    add(fitting.fit, REAL[name], DEPTH_10, TREE_PEERS)
    add(fitting.fit, REAL[name], FULLY_GROWN, DEEP_PEERS)

add = suite("tree-small", "One tree on small tables", FIT_TABLES)
for n_rows, task in product((100, 1000, 10_000), TASKS):
    add(fitting.fit, Generated(n_rows, task), FULLY_GROWN, (SKLEARN,), {OVER_SKLEARN: 1})

add = suite("tree-accuracy", "One tree against exact CART, over five splits", [error_table(0.01)])
for table, model in product((*REAL.values(), HeavyTail(ROWS)), (DEPTH_10, LEAVES_OF_20)):
    add(fitting.accuracy, table, model, (SKLEARN,), {EXCESS: 0.03})

add = suite("memory", "Memory", [Table("Peak extra memory, as a share of X", each_library("rise"))])
add(fitting.memory, Generated(10 * MILLION), DEPTH_12, (LIGHTGBM,), {OURS: 0.6})
add(fitting.memory, Generated(10 * MILLION, REGRESSION), DEPTH_12, (), {OURS: 0.6})

add = suite("start-up", "Compiling and starting")
for fit in (LARGE_TREE, SMALL_FOREST):
    add(processes.first_fit, *fit, targets={"first fit ever": 15, "later start": 1})
for name in processes.FIRST_RUNS:
    table, targets = Generated(20_000, REGRESSION), {"first run": 15}
    add(processes.first_run, table, Model(10), (), targets, name, options={"name": name})

add = suite("install", "A first script of mixed fits")
targets = {"building": 120, "size": 25e6, "first over second": 1.3}
add(installs.wheel, targets=targets, name="From a wheel")
add(installs.first_script, targets={"first run": 14}, name="In an editable install")


def forest_targets(model: Model, fit_targets: dict[str, float]) -> dict[str, float]:
    targets = fit_targets | {"lead on many rows": 3, "smaller in memory": 3, "smaller pickled": 3}
    return targets | {"lead on one row": 20} if model.n_trees == 100 else targets


add = suite("forest", "Random forests", [fit_table(mean_target=7), error_table(), *USE_TABLES])
for table, model in (LARGE_FOREST, REGRESSION_FOREST):
    targets = forest_targets(model, {OVER_BEST: 4, OVER_SKLEARN: 30})
    add(fitting.forest, table, model, FOREST_PEERS, targets)
WIDE, MANY_CLASSES = Generated(20_000, n_features=2000), Generated(50_000, n_classes=100)
for table, model in (SMALL_FOREST, *REAL_FORESTS, (WIDE, Model(10)), (MANY_CLASSES, Model(10))):
    add(fitting.forest, table, model, FOREST_PEERS, forest_targets(model, {OVER_BEST: 4}))

add = suite("forest-small", "Random forests on small tables", [*FIT_TABLES, *USE_TABLES])
for n_rows, task in product((100, 1000, 5000), TASKS):
    targets = forest_targets(Model(100), {OVER_SKLEARN: 8})
    add(fitting.forest, Generated(n_rows, task), Model(100), DEEP_PEERS, targets)

add = suite("extra-trees", "Extra trees", [fit_table(mean_target=6), error_table()], budget=0.5)
for table, n_trees in (
    (Generated(200_000), 20),
    (Generated(50_000, REGRESSION), 10),
    (Generated(20_000), 100),
    (Generated(2000), 100),
    (Generated(50_000, n_classes=10), 20),
    (Wide(1000, 5000), 100),
    *((REAL[name], n_trees) for name, n_trees in N_TREES.items()),
):
    add(fitting.fit, table, Model(n_trees, is_extra_trees=True), DEEP_PEERS)

add = suite("few-values", "Random forests on columns of few values", FIT_TABLES, budget=0.5)
for table in (
    *(Survey(ROWS, 6, 4, task) for task in (2, 10, 30, REGRESSION)),
    *(Survey(ROWS, 12, 2, task) for task in (2, 10)),
    *(Survey(50_000, 20, 5, task) for task in (2, 10, 30)),
    Survey(20_000, 20, 5, REGRESSION),
    Survey(50_000, 40, 2, 10),
    *(Survey(50_000, 6, 8, task, is_one_hot=True) for task in (2, 30)),
):
    add(fitting.fit, table, Model(30), DEEP_PEERS, {OVER_BEST: 4})

add = suite("threads", "Two threads against one", caption="Time to fit")
FOREST_OF_ONE = (Generated(MILLION), Model(1))
for fit in (LARGE_FOREST, REGRESSION_FOREST, SMALL_FOREST, FOREST_OF_ONE, LARGE_TREE):
    add(fitting.threads, *fit, targets={"speed-up": 1.85})

title = "Missing values, weights, constraints, categories and frames"
add = suite("extras", title, caption="Time to fit", budget=0.5)
for extra in (*fitting.EXTRAS, *data.FRAMES):
    fits = [LARGE_TREE, (Generated(200_000), Model(20))]
    targets = {"with over without": 1.2 if extra in data.FRAMES else 1.5}
    for table, model in fits if extra in data.FRAMES else [*fits, REGRESSION_FOREST]:
        name = f"{table}, {model}, {extra}"
        add(fitting.extra, table, model, (), targets, name, options={"name": extra})

errors = Table(ERROR_CAPTION, [*ERRORS, excess_error(EXCESS_OVER_BEST, [SKLEARN, YDF])])
add = suite("forest-frames", "Random forests on tables as they are", [fit_table(), errors])
for name, n_trees in (("adult", 100), ("fremtpl2", 10), ("nycflights", 10)):
    targets = {OVER_BEST: 5, EXCESS_OVER_BEST: 0.03}
    add(fitting.fit, REAL_FRAMES[name], Model(n_trees), (SKLEARN, YDF), targets)

title = "A further column of 1,000 levels of noise, over several splits"
add = suite("noise", title, caption=ERROR_CAPTION)
for name, model in product(("adult", "california", "diamonds"), (LEAVES_OF_20, Model(30))):
    add(fitting.noise, REAL_FRAMES[name], model, targets={"with over without": 1.03})

title = "Random forests against scikit-learn's, over three splits and seeds"
add = suite("forest-accuracy", title, [error_table(0.01)])
for fit in (SMALL_FOREST, *REAL_FORESTS, (HeavyTail(ROWS), Model(10))):
    add(fitting.accuracy, *fit, (SKLEARN,), {EXCESS: 0.03})

FINE = [Real("weather"), Real("california", columns=("longitude", "latitude"))]
FINE.append(Real("nycflights", columns=("tailnum", "flight", "sched_dep_time", "month", "day")))
FINE += map(Fine, FINE_TABLES)
title = "Forests on tables where one feature matters finely"
times = Table(
    "Time to fit", [*TIMES, lead(OVER_SKLEARN, "seconds", [SKLEARN], has_mean=True, mean_target=10)]
)
add = suite("resolution", title, [times, error_table(0.01)], budget=0.5)
for table in FINE:
    add(fitting.fit_and_accuracy, table, Model(20), (SKLEARN, INTELEX, BOOSTER), {EXCESS: 0.03})

title = "One tree on those tables, over five splits"
add = suite("resolution-tree", title, [error_table(0.01)])
for table in FINE:
    add(fitting.accuracy, table, Model(min_samples_leaf=5), (SKLEARN,), {EXCESS: 0.03})

OVER_BOOSTER = "excess over the booster"
errors = error_table()
errors.columns.append(excess_error(OVER_BOOSTER, [BOOSTER]))
title = "Forests on a column of many informative levels"
add = suite("levels", title, [Table("Time to fit", [*TIMES, SKLEARN_LEAD]), errors], budget=0.5)
for n_levels in (300, 1000, 5000, 20_000):
    targets = {EXCESS: 0, OVER_BOOSTER: 0.25}
    add(fitting.fit_and_accuracy, Shops(n_levels), Model(10), (SKLEARN, BOOSTER), targets)

title = "Poisson, several outputs, pruning, best-first growth and absolute error"
add = suite("settings", title, [Table("Time to fit", [*TIMES, SKLEARN_LEAD]), error_table()])
for table, settings, target in (
    (Changed(NUMBERS, "counts", seed=1), {"criterion": "poisson"}, 10),
    (Changed(NUMBERS, "3 outputs of numbers"), {}, 10),
    (Changed(NUMBERS, "3 outputs of 2 classes"), {}, 10),
    (NUMBERS, {"ccp_alpha": 1e-4}, 10),
    (NUMBERS, {"max_leaf_nodes": 256}, 10),
    (NUMBERS, {"criterion": "absolute_error"}, 3),
):
    for n_trees in (None, 4):
        # Leaves of 5, since scikit-learn's pruning takes time in the square of the nodes.
        model = Model(n_trees, min_samples_leaf=5, settings=tuple(settings.items()))
        add(fitting.fit, table, model, (SKLEARN,), {OVER_SKLEARN: target})

# ---- Sparse and very wide tables


def sparse_forests(name: str, title: str, *tables: tuple[data.Data, int, int]) -> None:
    """Each table comes with its numbers of trees, for leaves of 1 and of 5."""
    mean_lead = lead(OVER_SKLEARN, "seconds", [SKLEARN], has_mean=True, mean_target=5)
    times = Table("Time to fit", [*TIMES, mean_lead])
    add = suite(name, title, [times, error_table(), *USE_TABLES], budget=0.5)
    targets = {OVER_SKLEARN: 3, "lead on many rows": 3, "lead on one row": 3}
    for (table, *sizes), is_extra_trees in product(tables, (False, True)):
        for n_trees, leaf in zip(sizes, (1, 5), strict=True):
            model = Model(n_trees, min_samples_leaf=leaf, is_extra_trees=is_extra_trees)
            add(fitting.forest, table, model, (SKLEARN,), targets)


# Sized so that scikit-learn takes seconds.
sparse_forests(
    "sparse-text",
    "Forests on real text",
    (Text("WordNet", "TF-IDF", 20_000), 16, 100),
    (Text("fortunes", "counts", 12_000), 16, 100),
    (Text("WordNet", "hashed", 4000), 2, 100),
)
sparse_forests(
    "sparse-generated",
    "Forests on generated words and one-hot columns",
    (Zipf(20_000, 5000), 100, 100),
    (Zipf(20_000, 100_000), 10, 20),
    (Zipf(4000, MILLION), 8, 100),
    (OneHot(20_000, 5000), 50, 100),
    (OneHot(20_000, 50_000), 10, 50),
)

add = suite("sparse-tree", "One tree of depth 8 on sparse tables", FIT_TABLES)
for table in (
    Text("WordNet", "TF-IDF", 90_000, two_classes=True),
    Text("fortunes", "counts", 12_000, two_classes=True),
    Text("WordNet", "hashed", 20_000, two_classes=True),
    Zipf(ROWS, 5000),
    Zipf(ROWS, ROWS),
    OneHot(ROWS, 5000),
):
    # LightGBM takes minutes on the wider tables.
    is_narrow = getattr(table, "n_features", None) == 5000
    peers = VERSATILE.peers if is_narrow else (XGBOOST, SKLEARN)
    add(fitting.fit, table, DEPTH_8, peers, {OVER_BEST: 2})

add = suite("sparse-memory", "Memory of a fit on sparse tables")
for table in (
    Text("WordNet", "TF-IDF", 90_000),
    Text("WordNet", "hashed", 90_000),
    Zipf(200_000, ROWS),
    OneHot(200_000, 50_000),
):
    for model in (DEPTH_8, Model(4, min_samples_leaf=5), Model(2)):
        add(sparse.memory, table, model, (), {"cost": 4})

tables = [lead_table("Time on the larger table over time on the smaller", "growth", "lead")]
add = suite("sparse-growth", "Ten times the rows or the columns", tables, "Time to fit", budget=0.5)
for change, larger, tree_target, of_forest in (
    # Ten times the rows are also that many values to sort. A forest's trees get deeper as well.
    ("rows", Zipf(200_000, 20_000), 12, {"lead": 1}),
    # A forest's node draws the square root of the columns.
    ("columns", Zipf(20_000, 200_000), 3.2, {OURS: 3.2}),
    ("columns, the new ones empty", Zipf(20_000, 200_000, 20_000), 3.2, {OURS: 3.2}),
):
    for model, targets in ((DEPTH_8, {OURS: tree_target}), (Model(4), of_forest)):
        table, options = Zipf(20_000, 20_000), {"larger": larger}
        name = f"{table}, {model}: ten times the {change}"
        add(sparse.growth, table, model, (SKLEARN,), targets, name, options=options)

add = suite("wide", "Random forests on short, wide, dense tables", FIT_TABLES)
for shape in ((200, 2000), (200, 20_000), (1000, 5000), (3000, 4000), (4000, 2000), (4000, 20_000)):
    add(fitting.fit, Wide(*shape), Model(100), DEEP_PEERS, {OVER_BEST: 4})

# ---- Large tables

leads = [lead(f"lead over {peer}", "seconds", [peer]) for peer in (LIGHTGBM, XGBOOST)]
tables = [Table("Time to fit", TIMES + leads), Table("Held-out accuracy", each_library("accuracy"))]
caption = "Time in one process, plus 100 ms a depth for one tree; and the bytes sent on the cluster"
add = suite("cluster", "On a Dask cluster of two single-thread workers", tables, caption, budget=10)
targets = {"lead over LightGBM": 5, "lead over XGBoost": 5, "cost": 1}
name = "10,000,000 x 28, one tree of depth 10"
add(cluster.fit, None, DEPTH_10, (XGBOOST, LIGHTGBM), targets, name)
add(cluster.fit, None, Model(20), (), {"cost": 1.3}, "10,000,000 x 28, 20 trees")

tables = [lead_table("Time to fit", "seconds", "lead"), Table("Held-out error", ERRORS)]
tables.append(lead_table("Peak extra memory", "rise", "smaller"))
add = suite("large-tables", "Tables larger than memory, on one machine", tables, budget=2)
name = "10,000,000 x 28 from Parquet, depth 10"
add(files.large_table, None, DEPTH_10, (XGBOOST,), {"lead": 5, "smaller": 1}, name)
add(files.many_cells, model=Model(max_depth=1), name="2,200,000,000 cells, one split")

add = suite("huge-table", "A hundred million rows from Parquet")
targets = {"cost": 1.3, "peak memory": 8 * 2**30}
add(files.huge_table, None, DEPTH_12, (), targets, "100,000,000 x 28, depth 12")

# ---- The features around fit and predict

add = suite("command-line", "The command line, as whole processes")
for flag in ("--help", "--version"):
    add(processes.answer, targets={"time": 0.3}, name=f"`fasttree {flag}`", options={"flag": flag})
for suffix in ("csv", "parquet"):
    name = f"`fasttree predict`, one tree, 10,000,000 rows of {suffix}"
    block, targets = Generated(250_000), {"cost": 1.5, "growth": 1.2}
    add(processes.predict_stream, block, DEPTH_12, (), targets, name, options={"suffix": suffix})

tables = [lead_table("Size of the file", "size", "smaller")]
tables.append(lead_table("Time to pickle and unpickle", "seconds", "lead"))
add = suite("model-file", "The model file, beside joblib on scikit-learn's forest", tables)
for table in (Generated(50_000), Generated(20_000, REGRESSION)):
    model = Model(100, settings=(("max_features", "sqrt"),))
    add(models.model_file, table, model, (SKLEARN,), {"smaller": 3})

tables = []
for form in ("dict", "frame"):
    _, *peer_columns = each_library(form)
    columns = [column(form, f"fasttree, {form}"), *peer_columns, lead(f"lead from a {form}", form)]
    tables.append(Table(f"Mean time from a {form}", columns))
tables.append(lead_table("A new process loads the model and answers", "start", "lead at the start"))
add = suite("serving", "Serving one row at a time", tables, budget=8)
targets = {"fasttree, dict": 40e-6, "fasttree, frame": 150e-6, "lead from a dict": 10}
add(serving.one_row, REAL_FRAMES["adult"], Model(100), (SKLEARN, YDF), targets, n_threads=1)
add(serving.first_answer, *SMALL_FOREST, (SKLEARN,), {"lead at the start": 1}, n_threads=1)

tables = [
    Table("Time to fit and score", [*TIMES, LEAD, lead(OVER_SKLEARN, "seconds", [SKLEARN])]),
    Table("Area under the ROC curve", each_library("AUC")),
]
add = suite("isolation", "Isolation forests of 100 trees", tables, budget=2)
name = "1,000,000 x 28, of which 1% are spread more widely"
add(anomalies.fit_and_score, None, Model(100), (SKLEARN, YDF), {"lead": 1, OVER_SKLEARN: 8}, name)

add = suite("from-nodes", "One row through a model from `from_nodes`", caption="Mean time")
add(serving.own_trees, NUMBERS, Model(100, max_depth=6), (), {"cost": 1.1}, n_threads=1)

add = suite("depth", "Choosing a depth: `depth_curve` against a grid search over 20 depths")
for fit in (
    *((Generated(200_000, task), FULLY_GROWN) for task in TASKS),
    (Generated(20_000), Model(30)),
    *((REAL_FRAMES[name], FULLY_GROWN) for name in ("adult", "diamonds", "letter")),
    (REAL_FRAMES["california"], Model(30)),
):
    add(fitting.depth_curve, *fit, targets={"lead": 10})

shap_columns = [*TIMES, LEAD, column("difference", "values differ by", SHAP), column("error")]
add = suite("shap", "SHAP values of the same forest", [Table("Time on one thread", shap_columns)])
# Rows times nodes is about 20 million, which keeps shap to seconds.
for table, model, row_counts in (
    (Generated(20_000, REGRESSION), Model(100, max_depth=6), (1593, 1)),
    (*SMALL_FOREST, (1,)),  # The matrix has many rows on such a forest.
    (REAL["california"], Model(20), (49, 1)),
    (REAL["letter"], Model(20), (243, 1)),
):
    for n_rows in row_counts:
        name = f"{n_rows:,} {'row' if n_rows == 1 else 'rows'}; {table}, {model}"
        options = {"n_rows": n_rows}
        add(models.explain, table, model, (SHAP,), {"lead": 2}, name, n_threads=1, options=options)

shallow = (Generated(20_000, REGRESSION), Model(100, max_depth=6))
california = (REAL["california"], Model(20))
letter = (REAL["letter"], Model(20))
on_one_thread = "Time on one thread"
add_pairs = suite("shap-pairs", "SHAP interaction values of the same forest", caption=on_one_thread)
add_background = suite("shap-background", "SHAP values against 100 rows", caption=on_one_thread)
for add, measure, targets, (table, model), row_counts in (
    (add_pairs, models.explain_pairs, {"lead": 20}, shallow, (128, 1)),
    (add_pairs, models.explain_pairs, {"lead": 20}, california, (8, 1)),
    (add_pairs, models.explain_pairs, {"lead": 20}, letter, (8, 1)),
    (add_background, models.explain_against_background, {}, shallow, (500, 1)),
    (add_background, models.explain_against_background, {}, california, (64, 1)),
    (add_background, models.explain_against_background, {}, letter, (8, 1)),
):
    for n_rows in row_counts:
        name = f"{n_rows:,} {'row' if n_rows == 1 else 'rows'}; {table}, {model}"
        add(measure, table, model, (), targets, name, n_threads=1, options={"n_rows": n_rows})

add = suite("permutation", "Out-of-bag permutation importance", caption="Time for five repeats")
for table in (Generated(50_000), REAL["california"], REAL["letter"], REAL_FRAMES["adult"]):
    add(models.permutation_importance, table, Model(100), targets={"lead": 5})
add(
    models.permutation_importance,
    Real("adult", as_frame=True, two_classes=True),
    Model(100, min_samples_leaf=10),
    name="adult, 100 trees with leaves of 10 rows, by `roc_auc`",
    options={"scoring": "roc_auc"},
)

caption = "Time with default arguments, on one thread"
add = suite("partial-dependence", "Partial dependence of the same forest", caption=caption)
for is_ours, features, n_rows, table, model, target in (
    (True, [0, 1], 1000, Generated(20_000), Model(5), 20),
    (True, [0], 20_000, Generated(20_000), Model(20), 5),
    (False, [0], 20_000, Generated(20_000, REGRESSION), Model(20), 1),
    (False, [0, 1], 20_000, Generated(20_000, REGRESSION), Model(20, max_depth=6), 1),
):
    function = f"`{'fasttree' if is_ours else 'sklearn.inspection'}.partial_dependence`"
    name = f"{function}, {len(features)}-way, {n_rows:,} rows; {table}, {model}"
    options = {"features": features, "n_rows": n_rows, "is_ours": is_ours}
    targets = {"lead": target}
    add(models.partial_dependence, table, model, (), targets, name, n_threads=1, options=options)

add = suite("sampling", "Balanced forests, and adding trees one at a time", caption="Time to fit")
for table, share in ((NUMBERS, 0.01), (NUMBERS, 0.1), (Generated(MILLION, REGRESSION), 0.002)):
    name = f"balanced forest of 100 trees, {table.n_rows:,} x 28, {share:.1%} in the rare class"
    add(sampling.balanced, table, Model(100), (), {"lead": 10}, name, options={"rare_share": share})
for measure, way in ((sampling.warm_starts, "warm starts"), (sampling.appends, "appends")):
    name = f"800 trees by as many {way}, 2,000 x 28"
    add(measure, Generated(2000), Model(800), (), {"cost of a tree": 1.5}, name)

add = suite("quantiles", "Quantile forests beside quantile-forest", caption="90% intervals")
a_third = (("max_features", 0.33),)
all_targets = Model(30, min_samples_leaf=5, settings=(*a_third, ("max_samples_leaf", None)))
targets = {"fit lead": 15, "predict lead": 10, "size lead": 5}
add(quantiles.speed, NUMBERS, all_targets, targets=targets, options={"n_rows": 20_000})
add(quantiles.speed, NUMBERS, Model(30, settings=a_third), options={"n_rows": 20_000})
targets = {"gap in points": 1, "excess loss": 0.01}
for name in ("california", "diamonds", "nycflights"):
    model = replace(all_targets, n_trees=100)
    add(quantiles.intervals, REAL[name], model, targets=targets, options={"n_rows": 16_000})

add = suite("limits", "Hot kernels beside the machine's limits, on one thread")
add(kernel_limit, name="encode float32, per cell", options={"kernel": "encode"})
for task in ("two classes", "regression"):
    for kernel, unit in (("histogram", "cell"), ("partition", "row")):
        options = {"kernel": kernel, "task": task}
        add(kernel_limit, name=f"{kernel}, {task}, per {unit}", options=options)

add = suite("exports", "Converting and exporting a forest of 100 trees from scikit-learn", budget=2)
for n_rows in (ROWS, 1):
    name = f"`predict_proba` of {n_rows:,} x 28"
    add(models.predict_converted, CLASSES, Model(100), name=name, options={"n_rows": n_rows})
for function in ("from_sklearn", "to_sklearn", "to_treelite", "to_onnx"):
    add(models.convert, CLASSES, Model(100), name=f"`{function}`", options={"function": function})

caption = "Time to open a file, infer its types and read every batch"
add = suite("files", "Reading files", caption=caption, budget=2)
for name, make, layout in (
    ("CSV of numbers, 1,000,000 x 28", files.numbers, "CSV"),
    ("CSV with text, dates and gaps, 1,000,000 x 13", files.mixed, "CSV"),
    ("CSV with decimal commas and the day first, 1,000,000 x 13", files.mixed, "European CSV"),
    ("Parquet of numbers, 1,000,000 x 28", files.numbers, "Parquet"),
    ("Parquet with text, dates and gaps, 1,000,000 x 13", files.mixed, "Parquet"),
):
    add(files.read, name=name, options={"make": make, "layout": layout})
name = "CSV with line breaks in a third of the rows, 1,000,000 x 3"
add(files.read, name=name, options={"make": files.notes, "layout": "CSV"})
add(files.wide, name="CSV of digits, 20 x 10,000")

add = suite("display", "Text and drawings of a tree", budget=2)
for function, part, options in (
    ("export_text", "all leaves", {}),
    ("export_text", "depth 3", {"max_depth": 3}),
    ("export_graphviz", "all leaves", {"filled": True}),
    ("plot_tree", "depth 3, to PNG", {"max_depth": 3}),
):
    add(models.display, name=f"{function}, {part}", options={"function": function, **options})

add = suite("leaks", "Memory in a loop of 1,000 fits", caption="Resident size")
for name, source, model in (
    ("a tree on an array", "array", DEPTH_8),
    ("a forest on an array", "array", Model(4, max_depth=8)),
    ("a frame with text and dates", "frame", DEPTH_8),
    ("a Parquet file", "Parquet", DEPTH_8),
    ("a CSV file", "CSV", DEPTH_8),
    ("saved bins and a saved model", "saved files", DEPTH_8),
):
    table = Generated(2000, REGRESSION)
    add(fitting.leaks, table, model, (), {"growth": 1.02}, name, options={"source": source})

add = suite("gpu", "On a GPU", caption="Median time, and the held-out accuracy or R² of both")
fit = (Generated(MILLION), Model(100, max_depth=16, settings=(("max_bins", 128),)))
add(gpu.fit, *fit, name="1M rows, 100 trees, depth 16, 128 bins, two classes, from host arrays")
add(gpu.predict, *fit, name="predict 2M rows with that forest, rows on the GPU")
for task, words in ((2, "two classes"), (REGRESSION, "regression")):
    name = f"10M rows, one tree of depth 10, {words}, bins and targets on the GPU"
    add(gpu.fit, Generated(10 * MILLION, task), DEPTH_10, name=name, options={"from_bins": True})
name = "200,000 rows, 32 fully grown regression trees, all features, from host arrays"
add(gpu.fit, Generated(200_000, REGRESSION), Model(32), name=name)
