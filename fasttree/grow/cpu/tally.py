"""Plan the tally in which large nodes add their rows up: see the kernels' `histogram/tally.py`."""

import math
from typing import NamedTuple

import numpy as np

from fasttree.grow.cpu.sizes import HistogramSizes
from fasttree.grow.request import GrowRequest
from fasttree_kernels.cpu.histogram.tally import GROUP_SPAN, LINE_WORDS, MAX_RUNS, RUN_LENGTH
from fasttree_kernels.cpu.node.records import FEATURE_GROUP, TALLY_BAND
from fasttree_kernels.cpu.node.state import Tally

_MAX_GROUPED_CODES = 16
_MAX_BAND_LINES = (MAX_RUNS + 1) * RUN_LENGTH - 1  # They nearly fit the first-level cache.
_MAX_BAND_FEATURES = 64  # Two prefetches cover their codes.
_MAX_WORDS = 1 << 20
_MIN_ROWS_PER_COST = 8  # In a smaller table, too few nodes would repay the planning.
_LINES_PER_GROUP = 6  # Emptying a group costs as much as emptying so many lines.

_NO_TALLY = Tally(
    words=np.empty(0, np.int64),
    singles=np.empty(0, np.int64),
    groups=np.empty(0, FEATURE_GROUP),
    bands=np.empty(0, TALLY_BAND),
    plane_spacing=0,
    emptying_cost=0,
)


class TallyPlan(NamedTuple):
    """What the threads' tallies share, and how many words each has of its own."""

    shared: Tally = _NO_TALLY
    n_words: int = 0


def _share_lines(n_codes: list[int]) -> list[list[int]]:
    """The features of each line, in the order of their first ones."""
    lines: list[list[int]] = []
    group: list[int] = []
    n_combinations = LINE_WORDS
    for feature, count in enumerate(n_codes):
        if count > _MAX_GROUPED_CODES or len(n_codes) < GROUP_SPAN:
            lines.append([feature])
        elif n_combinations * count <= LINE_WORDS and feature - group[0] < GROUP_SPAN:
            group.append(feature)
            n_combinations *= count
        else:
            group = [feature]
            n_combinations = count
            lines.append(group)
    return lines


def _describe_group(features: list[int], n_codes: list[int]) -> tuple[int, int, int]:
    """A FEATURE_GROUP. The factors fall from feature to feature, so no byte carries to the next."""
    first = min(features[0], len(n_codes) - GROUP_SPAN)  # The word must end inside the row.
    mask, multiplier = np.zeros((2, GROUP_SPAN), np.uint8)
    factor = 1
    for feature in reversed(features):
        mask[feature - first] = 255
        multiplier[GROUP_SPAN - 1 - (feature - first)] = factor
        factor *= n_codes[feature]
    return first, mask.view("<i8")[0], multiplier.view("<i8")[0]


def _cut_into_bands(lines: list[list[int]]) -> list[list[list[int]]]:
    bands = [[lines[0]]]
    for line in lines[1:]:
        band = bands[-1]
        if len(band) < _MAX_BAND_LINES and line[-1] - band[0][0] < _MAX_BAND_FEATURES:
            band.append(line)
        else:
            bands.append([line])
    return bands


def _find_runs(features: list[int]) -> tuple[list[int], list[int]]:
    """Of some rising features, those that make up whole runs, and the others."""
    in_runs: list[int] = []
    others = []
    place = 0
    while place < len(features):
        run = features[place : place + RUN_LENGTH]
        if len(run) == RUN_LENGTH == run[-1] - run[0] + 1:
            in_runs += run
            place += RUN_LENGTH
        else:
            others.append(run[0])
            place += 1
    return in_runs, others


def plan_tally(request: GrowRequest, sizes: HistogramSizes, n_planes: int) -> TallyPlan:
    """A fit whose nodes keep no histograms has no tally."""
    codes = request.bins.codes
    line_cost = request.cpu_tuning.tally_line_cost
    if not sizes.n_kept or codes.itemsize > 1 or len(codes) < _MIN_ROWS_PER_COST * line_cost:
        return TallyPlan()
    edges = request.bins.edges
    n_codes = np.maximum(np.diff(edges.starts) + edges.missing, 2).tolist()
    lines = _share_lines(n_codes)
    plane_spacing = math.ceil(len(lines) * LINE_WORDS / sizes.plane_size)
    n_words = (n_planes - 1) * plane_spacing * sizes.plane_size + len(lines) * LINE_WORDS
    if n_words > _MAX_WORDS:
        return TallyPlan()
    singles: list[int] = []
    groups: list[tuple[int, int, int]] = []
    lines_by_band = _cut_into_bands(lines)
    bands = np.empty(len(lines_by_band), TALLY_BAND)
    for band, band_lines in zip(bands, lines_by_band, strict=True):
        in_runs, others = _find_runs([line[0] for line in band_lines if len(line) == 1])
        band_groups = [_describe_group(line, n_codes) for line in band_lines if len(line) > 1]
        band["first_feature"] = band_lines[0][0]
        band["last_feature"] = max(line[-1] for line in band_lines)
        band["first_single"] = len(singles)
        band["n_singles"] = len(in_runs) + len(others)
        band["n_runs"] = len(in_runs) // RUN_LENGTH
        band["first_group"] = len(groups)
        band["n_groups"] = len(band_groups)
        singles += in_runs + others
        groups += band_groups
    shared = _NO_TALLY._replace(
        singles=np.array(singles, np.int64),
        groups=np.array(groups, FEATURE_GROUP),
        bands=bands,
        plane_spacing=plane_spacing,
        emptying_cost=line_cost * (len(singles) + _LINES_PER_GROUP * len(groups)),
    )
    return TallyPlan(shared, n_words)
