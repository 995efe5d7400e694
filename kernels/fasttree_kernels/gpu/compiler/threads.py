"""Thread numbers, and reductions over a warp or a block. Each adds in a fixed order."""

from typing import Any

import numpy as np

from fasttree_kernels.gpu.compiler.language import (
    WARP,
    block_number,
    block_size,
    count_bits,
    from_lane,
    grid_size,
    shared_array,
    sync_block,
    thread_number,
)
from fasttree_kernels.primitives import select

REDUCTION_BYTES = 8 * WARP  # A block's reductions use the start of its shared memory.


def lane_number() -> int:
    return thread_number() & (WARP - 1)


def warp_number() -> int:
    """Within the block."""
    return thread_number() >> 5


def block_warps() -> int:
    return block_size() >> 5


def grid_thread() -> int:
    return block_number() * block_size() + thread_number()


def grid_threads() -> int:
    return grid_size() * block_size()


def grid_warp() -> int:
    return grid_thread() >> 5


def grid_warps() -> int:
    return grid_threads() >> 5


def lower_lanes() -> int:
    """A mask of the lanes before this one."""
    return (1 << lane_number()) - 1


def first_lane(lanes: int) -> int:
    """The lowest lane in a mask that is not empty."""
    return count_bits((lanes & -lanes) - 1)


def warp_sum(value: Any) -> Any:
    for step in range(5):
        value += from_lane(value, lane_number() ^ (1 << step))
    return value


def warp_or(bits: int) -> int:
    for step in range(5):
        bits |= from_lane(bits, lane_number() ^ (1 << step))
    return bits


def warp_max(value: Any) -> Any:
    for step in range(5):
        value = max(value, from_lane(value, lane_number() ^ (1 << step)))
    return value


def warp_min(value: Any) -> Any:
    return -warp_max(-value)


def warp_running_sum(value: int) -> int:
    for step in range(5):
        earlier = from_lane(value, lane_number() - (1 << step))
        value += select(lane_number() >= (1 << step), earlier, 0)
    return value


def _gather_warps(value: float, neutral: float) -> float:
    """Lane i gets the value of warp i."""
    values = shared_array(np.float64, 0)
    sync_block()  # The previous reduction has been read.
    if lane_number() == 0:
        values[warp_number()] = value
    sync_block()
    if lane_number() < block_warps():
        return values[lane_number()]
    return neutral


def block_sum(value: float) -> float:
    value = warp_sum(value)
    if block_size() > WARP:
        value = warp_sum(_gather_warps(value, 0.0))
    return value


def block_max(value: float) -> float:
    value = warp_max(value)
    if block_size() > WARP:
        value = warp_max(_gather_warps(value, -np.inf))
    return value
