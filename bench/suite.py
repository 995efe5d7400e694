"""What `bench.cases` is made of: suites, their cases, and the columns that compare libraries."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from bench.data import Data, Real
from bench.figures import (
    MAX_SECONDS,
    Excess,
    Figures,
    GapKind,
    Lead,
    MinLead,
    Outcomes,
    best_peer,
    figures_of,
    find_gaps,
)
from bench.libraries import OURS, PEERS, Model


@dataclass
class Case:
    """One piece of work, and one row of its suite's tables."""

    measure: Callable[..., Figures]  # Of `bench.measures`. Called for fasttree and each peer.
    data: Data | Real | None = None  # None if the measure makes its data.
    model: Model = field(default_factory=Model)
    peers: tuple[str, ...] = ()  # In the order in which they run.
    targets: dict[str, float] = field(default_factory=dict)  # By the column's title.
    name: str = ""  # By default the data and the model.
    form: str = "unchanged"  # How the libraries get X: a key of `bench.data.FORMS`.
    n_threads: int | None = None  # For work that is only fair on so many.
    options: dict[str, Any] = field(default_factory=dict)  # The measure's keyword arguments.

    def __post_init__(self) -> None:
        self.name = self.name or f"{self.data}, {self.model}"


class Column(NamedTuple):
    """`figure` is the figure that it uses. With `has_mean`, its table ends in a row of means."""

    title: str
    figure: str
    value: Callable[[Outcomes], float | str | None]
    has_mean: bool = False
    mean_target: float | None = None


class Table(NamedTuple):
    caption: str
    columns: list[Column]


@dataclass
class Suite:
    """Cases that share a section of bench/results.md.

    `tables` set libraries side by side. Any figure of fasttree's that they do not use gets a
    column under its name, below `caption`.
    """

    title: str
    tables: Iterable[Table] = ()
    caption: str = ""
    budget: float = 1.0  # A timed call is repeated for so many seconds.
    # A matrix is ranked by the lead over the fastest peer, so slower peers need not finish.
    is_matrix: bool = False
    cases: list[Case] = field(default_factory=list)


def figure_column(figure: str, title: str = "", library: str = OURS) -> Column:
    return Column(title or figure, figure, lambda row: figures_of(row, library).get(figure))


def each_library(figure: str) -> list[Column]:
    return [figure_column(figure, library, library) for library in (OURS, *PEERS)]


def _ours_and_best(outcomes: Outcomes, figure: str, peers: Iterable[str]) -> list[float | None]:
    libraries = (OURS, best_peer(outcomes, figure, peers))
    return [figures_of(outcomes, library).get(figure) for library in libraries]


def lead(title: str, figure: str, peers: Iterable[str] = PEERS, **mean: Any) -> Column:
    """The lowest of the peers' figures over fasttree's: below 1, fasttree loses."""

    def value(outcomes: Outcomes) -> Lead | None:
        ours, theirs = _ours_and_best(outcomes, figure, peers)
        if ours and theirs:
            return Lead(theirs / ours)
        was_stopped = find_gaps(outcomes, GapKind.STOPPED)
        return MinLead(MAX_SECONDS / ours) if ours and was_stopped else None

    return Column(title, figure, value, **mean)


def excess_error(title: str, peers: Iterable[str], mean_target: float | None = None) -> Column:
    """How much more held-out error fasttree has than the best of the peers."""

    def value(outcomes: Outcomes) -> Excess | None:
        ours, theirs = _ours_and_best(outcomes, "error", peers)
        return Excess(ours / theirs - 1) if ours is not None and theirs else None

    return Column(title, "error", value, True, mean_target)


def fastest_peer(title: str, figure: str) -> Column:
    """A figure of the peer that took the fewest seconds, or for "credit" its name.

    A measure returns a credit if another package did the work on the peer's model.
    """

    def value(outcomes: Outcomes) -> float | str | None:
        peer = best_peer(outcomes, "seconds")
        if peer is None:
            stopped = {"credit": "all stopped", "seconds": f"over {MAX_SECONDS} s"}
            return stopped.get(figure) if find_gaps(outcomes, GapKind.STOPPED) else None
        if figure == "credit":
            return outcomes[peer].get(figure, "{peer}").format(peer=peer)
        return outcomes[peer][figure]

    return Column(title, figure, value)
