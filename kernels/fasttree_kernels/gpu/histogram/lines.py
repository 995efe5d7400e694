"""Where a feature's part of a histogram lies, and how one warp reads it.

A *line* holds one stat's running sums over the codes. A feature's `lines` are end to end, and each
has room for `width` codes. A histogram begins with the lines of the drawn features, in the order
of the draws. A *wide* feature has too many levels to fit there, and has a place of its own after
them, so that it does not widen all others.
"""

from fasttree_kernels.gpu.compiler.language import WARP, Array, from_lane, prefetch, sync_warp
from fasttree_kernels.gpu.compiler.threads import lane_number, warp_max, warp_min, warp_running_sum
from fasttree_kernels.gpu.node.bins import count_codes
from fasttree_kernels.gpu.node.quantiser import weight_in
from fasttree_kernels.gpu.node.state import NONE, Fit

CACHE_LINE_WORDS = 16


def is_wide(fit: Fit, feature: int) -> bool:
    if fit.params.is_general:
        return fit.layout.wide_starts[feature] != NONE
    else:
        return False


def width_of(fit: Fit, feature: int) -> int:
    if is_wide(fit, feature):
        return count_codes(fit.bins, feature)
    return fit.layout.width


def start_of(fit: Fit, drawn: int, feature: int) -> int:
    """The sum of the widths that lie before a feature, which is number `drawn` of this round."""
    if is_wide(fit, feature):
        return fit.layout.wide_starts[feature]
    return drawn * fit.layout.width


def histogram_length(fit: Fit) -> int:
    return fit.layout.total_width * fit.layout.n_stats


def node_histogram(fit: Fit, histograms: Array, slot: int) -> Array:
    return histograms + slot * histogram_length(fit)


def feature_lines(fit: Fit, histogram: Array, drawn: int, feature: int) -> Array:
    return histogram + start_of(fit, drawn, feature) * fit.layout.n_stats


def prefetch_lines(fit: Fit, lines: Array, width: int) -> None:
    n_words = fit.layout.n_stats * width
    for word in range(CACHE_LINE_WORDS * lane_number(), n_words, CACHE_LINE_WORDS * WARP):
        prefetch(lines, word)


def sum_before(line: Array, code: int) -> int:
    """The running sum of the lower codes, if any, found without a branch."""
    return line[max(code - 1, 0)] * min(code, 1)


def bin_stat(line: Array, code: int) -> int:
    return line[code] - sum_before(line, code)


def bin_weight(fit: Fit, lines: Array, width: int, code: int) -> int:
    total = 0
    for stat in range(fit.layout.n_weight_stats):
        total += bin_stat(lines + stat * width, code)
    return weight_in(fit, total)


def lowest_occupied(fit: Fit, lines: Array, width: int, first: int, stop: int) -> int:
    """The lowest of the codes first:stop that has a row, or else `stop`."""
    lowest = stop
    for code in range(first + lane_number(), stop, WARP):
        if bin_weight(fit, lines, width, code) != 0:
            lowest = code
            break
    return warp_min(lowest)


def highest_occupied(fit: Fit, lines: Array, width: int, stop: int) -> int:
    """The highest code below `stop` that has a row, or else 0."""
    highest = 0
    for code in range(stop - 1 - lane_number(), -1, -WARP):
        if bin_weight(fit, lines, width, code) != 0:
            highest = code
            break
    return warp_max(highest)


def accumulate_lines(fit: Fit, lines: Array, width: int, n_codes: int) -> None:
    """Turn the stats of single codes into running sums."""
    sync_warp()
    for stat in range(fit.layout.n_stats):
        line = lines + stat * width
        carried = 0
        for start in range(0, n_codes, WARP):
            code = start + lane_number()
            value = 0
            if code < n_codes:
                value = line[code]
            value = carried + warp_running_sum(value)
            carried = from_lane(value, WARP - 1)
            if code < n_codes:
                line[code] = value
    sync_warp()


def clear_lines(fit: Fit, lines: Array, width: int) -> None:
    for word in range(lane_number(), fit.layout.n_stats * width, WARP):
        lines[word] = 0
