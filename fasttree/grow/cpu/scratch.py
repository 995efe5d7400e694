"""Allocate the space in which one thread searches nodes."""

import numpy as np

from fasttree.arrays import aligned_int64_arrays
from fasttree.grow.cpu.context import CpuContext
from fasttree_kernels.cpu.compiler.structs import new_record
from fasttree_kernels.cpu.node import records
from fasttree_kernels.cpu.node.bins import Block
from fasttree_kernels.cpu.node.state import (
    MAX_PENDING,
    Batch,
    LevelScratch,
    Sampler,
    ScoreLines,
    Scratch,
    Window,
)
from fasttree_kernels.cpu.split.level_order import LEVEL_STATE
from fasttree_kernels.cpu.split.level_sides import make_level_sides
from fasttree_kernels.cpu.split.ranks import CODES_PER_VECTOR
from fasttree_kernels.cpu.split.tiny import TINY_ROWS
from fasttree_kernels.cpu.split.window import GATHERED_ROWS, SPARE_ROWS, WORD_ROWS
from fasttree_kernels.cpu.split.zoom import MAX_CODES
from fasttree_kernels.formulas import MAX_SWAPPED_FEATURES

_BLOCK_ROWS = 1024
_SHORT_BLOCK_ROWS = 256
_MAX_CODED_ROWS = 1 << 20
_ROWS_PER_WINDOW_ROW = 16  # At first. A window grows when a node needs more.


def _count_words(n_bits: int) -> int:
    """The int64 words of a bit set, with a bit to spare."""
    return n_bits // 64 + 1


def _block_rows(context: CpuContext) -> int:
    """Where nodes add a few features at a time, a short block keeps their codes in the cache."""
    return _BLOCK_ROWS if context.sizes.n_kept or context.is_sparse else _SHORT_BLOCK_ROWS


def _make_sampler(n_features: int) -> Sampler:
    states = np.zeros(n_features, records.FEATURE_STATE)
    if n_features <= MAX_SWAPPED_FEATURES:
        states["shuffled"] = np.arange(n_features)
    return Sampler(states=states, dead_log=new_record(records.DEAD_LOG))


def _make_batch(context: CpuContext, histogram: np.ndarray) -> Batch:
    code_dtype = context.request.bins.codes.dtype
    n_features = 1 if context.is_sparse else context.n_features
    return Batch(
        scans=np.zeros(n_features, records.FEATURE_SCAN),
        zoomed=np.empty(n_features, np.int32),
        histogram=histogram,
        codes=np.empty(context.sizes.n_scanned_slots, code_dtype),
        ranks=np.empty(context.sizes.n_scanned_slots, code_dtype),
        occupied=np.zeros(3 * _count_words(context.slots.max_slots), np.int64),
    )


def _make_level_scratch(context: CpuContext) -> LevelScratch:
    length = context.slots.max_level_slots + CODES_PER_VECTOR
    ordered = new_record(records.FEATURE_SCAN)
    ordered["first_slot"] = context.sizes.first_spare_slot
    return LevelScratch(
        states=np.zeros(length, LEVEL_STATE),
        rough_keys=np.zeros(length, np.int32),
        ranks=np.zeros(length, np.int32),
        ordered=ordered,
    )


def make_window(context: CpuContext, n_rows: int) -> Window:
    scan = new_record(records.FEATURE_SCAN)
    scan["first_slot"] = context.sizes.first_spare_slot
    scan["is_window"] = True
    n_coded_rows = min(context.n_rows, _MAX_CODED_ROWS) if context.request.lossy_values else 0
    bins = np.empty(MAX_CODES, records.ZOOMED_BIN)
    bins["lowest"] = np.inf
    bins["highest"] = -np.inf
    return Window(
        state=new_record(records.WINDOW_STATE),
        positions=np.empty(n_rows, np.int32),
        values=np.empty(n_rows),
        slots=np.empty(n_rows, np.uint8),
        entries=np.empty(_block_rows(context) + SPARE_ROWS, records.ROW_ENTRY),
        codes=np.empty(
            max(n_coded_rows, GATHERED_ROWS) + WORD_ROWS, context.request.bins.codes.dtype
        ),
        bins=bins,
        scan=scan,
    )


def with_room_in_window(context: CpuContext, scratch: Scratch) -> Scratch:
    """The same scratch space or, if a search has found its window too small, one with a larger."""
    needed_rows = int(np.asarray(scratch.window.state)["needed_rows"])
    if needed_rows <= len(scratch.window.positions):
        return scratch
    return scratch._replace(window=make_window(context, needed_rows + needed_rows // 2))


def make_scratch(context: CpuContext) -> Scratch:
    """One thread's scratch space, with every feature live and every plane listed."""
    n_slots = context.sizes.n_scanned_slots
    # A node whose bins are ranked has fewer rows than bins, and must fit one block.
    block_rows = max(_block_rows(context), context.slots.max_slots)
    n_words = context.sizes.n_words
    stats, offsets, scores, left_weights, histogram, tally_words, kept_histograms = (
        aligned_int64_arrays(
            2 * block_rows,
            block_rows,
            2 * n_slots,
            2 * n_slots,
            n_words,
            context.tally_plan.n_words,
            context.sizes.n_kept * n_words,  # Last, since most of its pages stay untouched.
        )
    )
    tally_words[:] = 0
    planes = np.zeros(context.layout.n_planes, records.PLANE_STATE)
    planes["number"] = np.arange(len(planes))

    window_rows = TINY_ROWS
    if context.request.lossy_values:
        window_rows += context.n_rows // _ROWS_PER_WINDOW_ROW
    pending = np.empty(MAX_PENDING, records.PENDING_THRESHOLD)
    pending["below_row"] = records.NO_ROW

    middles = level_sides = levels = None
    if context.data.features is not None:
        middles = np.empty(2 * n_slots)
        level_sides = make_level_sides(context.slots.max_level_slots)
        levels = _make_level_scratch(context)
    return Scratch(
        sampler=_make_sampler(context.n_features),
        block=Block(stats=stats, offsets=offsets),
        tally=context.tally_plan.shared._replace(words=tally_words),
        batch=_make_batch(context, histogram),
        lines=ScoreLines(
            scores=scores.view(np.float64),
            left_weights=left_weights.view(np.float64),
            missing_left=n_slots,
            middles=middles,
        ),
        window=make_window(context, window_rows),
        kept_histograms=kept_histograms,
        planes=planes,
        classes=np.zeros(context.data.targets.n_classes, records.CLASS_STATE),
        search=new_record(records.SEARCH_STATE),
        split=new_record(records.SPLIT),
        pending=pending,
        level_sides=level_sides,
        levels=levels,
        path_counts=context.new_path_counts(),
    )


def reset_scratch(scratch: Scratch) -> None:
    """Make every feature live and list every plane again, for a node of any tree."""
    scratch.sampler.states["is_dead"] = 0
    np.asarray(scratch.sampler.dead_log)["length"] = 0
    scratch.planes["number"] = np.arange(len(scratch.planes))
