"""The kernels' disk cache under cold starts, upgrades and disks that refuse it.

Each test has a copy of the kernels' package, with one tiny kernel added.
"""

import multiprocessing
import shutil
import sys
from pathlib import Path

import pytest

import fasttree_kernels

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it forks")

CALLEE = """
from fasttree_kernels.cpu.compiler.jit import inlined
@inlined
def scaled(x):
    return {factor} * x
"""
CALLER = """
from fasttree_kernels.cpu.callee import scaled
from fasttree_kernels.cpu.compiler.jit import kernel
@kernel
def tiny(x):
    return scaled(x)
"""
PROCESS = """
import os, sys
import numba
for name in [name for name in sys.modules if name.startswith("fasttree_kernels")]:
    del sys.modules[name]
sys.path.insert(0, str(site))
os.environ["HOME"] = os.environ["XDG_CACHE_HOME"] = str(site / "home")
os.environ.pop("NUMBA_CACHE_DIR", None)
numba.config.reload_config()
exec(preparation)
from fasttree_kernels.cpu.caller import tiny
barrier.wait(100)
answers.put((argument, tiny(argument), "cached" if tiny.stats.cache_hits else "compiled"))
"""


@pytest.fixture
def site(tmp_path):
    package = tmp_path / "fasttree_kernels"
    unused = shutil.ignore_patterns("__pycache__", "gpu", "reference")
    shutil.copytree(Path(fasttree_kernels.__file__).parent, package, ignore=unused)
    (package / "cpu/callee.py").write_text(CALLEE.format(factor=2))
    (package / "cpu/caller.py").write_text(CALLER)
    return tmp_path


@pytest.fixture(scope="module")
def run():
    """Calls the kernel in a new process for each argument, all at the same moment."""
    import numba

    numba.njit(lambda: 0)()  # Then no child has to load Numba's tables.
    context = multiprocessing.get_context("fork")

    def run(site, *arguments, preparation=""):
        shared = {"site": site, "preparation": preparation, "answers": context.SimpleQueue()}
        shared["barrier"] = context.Barrier(len(arguments))
        children = [
            context.Process(target=exec, args=(PROCESS, shared | {"argument": own}))
            for own in arguments
        ]
        for child in children:
            child.start()
        for child in children:
            child.join()
        assert [child.exitcode for child in children] == [0] * len(children)
        return sorted(shared["answers"].get() for _ in children)

    return run


def test_eight_cold_processes_leave_each_signature_its_own_code(run, site):
    assert [own[:2] for own in run(site, *[1.25, 3] * 4)] == [(1.25, 2.5)] * 4 + [(3, 6)] * 4
    assert run(site, 1.25, 3) == [(1.25, 2.5, "cached"), (3, 6, "cached")]


def test_an_upgrade_of_a_callee_alone_runs_the_new_code(run, site):
    assert run(site, 3) == [(3, 6, "compiled")]
    (site / "fasttree_kernels/cpu/callee.py").write_text(CALLEE.format(factor=10))
    assert run(site, 3) == [(3, 30, "compiled")]
    assert run(site, 3) == [(3, 30, "cached")]


def test_no_folder_can_be_written(run, site):
    for folder in ("fasttree_kernels/cpu/__pycache__", "home"):
        (site / folder).touch()  # Unlike a permission, a file in the way stops root too.
    assert run(site, 3) == [(3, 6, "compiled")]


def test_a_full_disk_costs_only_another_compile(run, site):
    little_room = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))"
    little_room += "; sys.dont_write_bytecode = True"
    assert run(site, 3, preparation=little_room) == [(3, 6, "compiled")]
    assert run(site, 3) == [(3, 6, "compiled")]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_file_that_a_crash_cut_short_is_replaced(run, site, suffix):
    run(site, 3)
    (path,) = site.rglob(f"*.{suffix}")
    path.write_bytes(path.read_bytes()[:40])
    assert run(site, 3) == [(3, 6, "compiled")]
    assert run(site, 3) == [(3, 6, "cached")]
