import inspect
from collections import defaultdict

import pytest

from fasttree.device import current_device


@pytest.fixture(params=["emulator", "gpu"])
def device(request):
    """The emulator, and then a real GPU if there is one."""
    if request.param == "emulator":
        with request.getfixturevalue("make_emulator")().in_use() as emulator:
            yield emulator
        return
    try:
        gpu = current_device()
    except (ImportError, RuntimeError) as error:
        pytest.skip(str(error))
    # Without the memory pool, a sanitizer sees each array's bounds.
    with gpu.xp.cuda.using_allocator(None):
        yield gpu


@pytest.fixture
def launches(device, monkeypatch):
    """By kernel name, the named arguments of each launch so far: they show which paths ran."""
    log = defaultdict(list)
    run = device.run

    def logged_run(kernel, launch, *arguments):
        if launch.n_blocks:
            log[kernel.__name__].append(inspect.signature(kernel).bind(*arguments).arguments)
        run(kernel, launch, *arguments)

    monkeypatch.setattr(device, "run", logged_run)
    return log
