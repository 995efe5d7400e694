import functools
import shutil

import pytest
from emulator import Emulator

from fasttree.device import current_device


@pytest.fixture(scope="session")
def make_emulator():
    pytest.importorskip("cupy", reason="translating the kernels needs CuPy")
    if not shutil.which("g++"):
        pytest.skip("the emulator needs g++")
    return functools.cache(Emulator)


@pytest.fixture(params=["emulator", "card"])
def device(request):
    """The emulator, and then a real GPU if there is one."""
    if request.param == "emulator":
        with request.getfixturevalue("make_emulator")().in_use() as emulator:
            yield emulator
        return
    try:
        card = current_device()
    except (ImportError, RuntimeError) as error:
        pytest.skip(str(error))
    with card.xp.cuda.using_allocator(
        None
    ):  # Out of the pool, a sanitizer sees each array's bounds.
        yield card
