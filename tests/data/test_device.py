import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from emulator import Emulator
from numpy import nan
from numpy.testing import assert_array_equal

from fasttree import BinnedTable, bin_table
from fasttree.data.cell_format import CellFormat
from fasttree.data.conform import conform_table
from fasttree.data.in_memory import table_from_memory
from fasttree.data.schema import Schema
from fasttree.device import is_on_device


def test_levels_are_looked_up_on_the_device():
    X = np.array([[0.5, 30], [1.5, -7], [2.5, nan], [3.5, 30]], np.float32)
    later = np.array([[1, -7], [2, 99], [3, 30], [4, -8]])
    with Emulator().in_use() as device:
        table = table_from_memory(device.upload(X), [1])
        assert table.schema == table_from_memory(X, [1]).schema
        assert_array_equal(table.rows(0, 4)[:, 1], [0, 1, nan, 0])
        rows = conform_table(table.schema, device.upload(later), "m").rows_for_device(0, 4)
        assert is_on_device(rows)
        assert_array_equal(rows, [[1, 1], [2, nan], [3, 0], [4, nan]])


def test_a_marker_for_missing_holds_on_the_device():
    schema = Schema(2, cell_formats={1: CellFormat("numbers", missing=("-999",))})
    with Emulator().in_use() as device:
        table = conform_table(schema, device.upload(np.array([[-999, -999], [1, 2]])), "m")
        assert_array_equal(table.rows_for_device(0, 2), [[-999, nan], [1, 2]])


@pytest.mark.parametrize("is_binned", [False, True])
def test_another_thread_reads_from_the_callers_device_after_the_callers_stream(is_binned):
    X = np.arange(6.0).reshape(3, 2)
    downloads = []

    class Watched(Emulator):
        def download(self, array, n_threads=1):
            downloads.append((self.xp.cuda.number, self.xp.cuda.awaited))
            return super().download(array)

    binned = bin_table(X)
    with Watched().in_use() as device, device.xp.cuda.Device(1), ThreadPoolExecutor(1) as pool:
        table = table_from_memory(device.upload(X), None)
        if is_binned:
            bins = binned.bins._replace(codes=device.upload(binned.bins.codes))
            table = BinnedTable(bins, binned.max_bins, binned.schema)
        assert_array_equal(pool.submit(table.rows, 0, 3).result(), X)
    assert downloads == [(1, threading.get_ident())]
