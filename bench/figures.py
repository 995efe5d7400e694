"""What comes of a case: for each library its figures, or the reason why it has none.

A figure's type says how it is printed. Plain floats, such as errors, get four digits.
"""

from collections.abc import Iterable
from enum import Enum
from typing import NamedTuple

from bench.libraries import PEERS

# The figure that says what a smoke run replaced with something cheaper. No table shows it.
SHORTCUT = "shortcut"
# No peer is waited for longer, in a suite that stops slow peers.
MAX_SECONDS = 60


class Seconds(float):
    def __str__(self) -> str:
        for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
            if abs(self) >= size:
                return f"{self / size:.3g} {unit}"
        return f"{self * 1e9:.3g} ns"


class Bytes(float):
    def __str__(self) -> str:
        return f"{self / 1e6:,.2f} MB"


class Share(float):
    def __str__(self) -> str:
        return f"{self:.0%}"


class Excess(float):
    def __str__(self) -> str:
        return f"{self:+.1%}"


class Ratio(float):
    def __str__(self) -> str:
        return f"{self:.3g}x" if self < 100 else f"{self:.0f}x"


class Lead(Ratio):
    """The only kind of figure of which more is better."""


class MinLead(Lead):
    """A lead over peers that were all stopped."""

    def __str__(self) -> str:
        return f"over {Lead(self)}"


def show(value: float | str) -> str:
    if isinstance(value, Seconds | Bytes | Share | Excess | Ratio | str):
        return str(value)
    return f"{value:,}" if isinstance(value, int) else f"{value:.4g}"


def misses(value: float, target: float) -> bool:
    return not (value >= target if isinstance(value, Lead) else value <= target)


# STOPPED is a peer that took longer than the time to beat.
GapKind = Enum("GapKind", ["SKIPPED", "STOPPED", "FAILED"])


class Gap(NamedTuple):
    kind: GapKind
    reason: str


Figures = dict[str, float | str]
Outcomes = dict[str, Figures | Gap]  # By library.


def figures_of(outcomes: Outcomes, library: str | None) -> Figures:
    outcome = outcomes.get(library)
    return outcome if isinstance(outcome, dict) else {}


def find_gaps(outcomes: Outcomes, *kinds: GapKind) -> dict[str, Gap]:
    gaps = {library: gap for library, gap in outcomes.items() if isinstance(gap, Gap)}
    return {library: gap for library, gap in gaps.items() if gap.kind in kinds}


def best_peer(outcomes: Outcomes, figure: str, peers: Iterable[str] = PEERS) -> str | None:
    """The peer whose figure is lowest."""
    measured = [peer for peer in peers if figure in figures_of(outcomes, peer)]
    return min(measured, key=lambda peer: outcomes[peer][figure], default=None)
