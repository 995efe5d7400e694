import numpy as np
from emulator import Emulator
from numpy import nan
from numpy.testing import assert_array_equal

from fasttree.data.conform import conform_table
from fasttree.data.in_memory import table_from_memory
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
