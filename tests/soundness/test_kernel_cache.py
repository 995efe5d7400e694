"""The kernels' disk cache under cold starts, upgrades and disks that refuse it."""

import pytest
from kernel_copies import KernelCopy, needs_fork

pytestmark = needs_fork


@pytest.fixture
def kernels(tmp_path):
    return KernelCopy(tmp_path)


def outcome(call):
    return call.result, "cached" if call.was_cached else "compiled"


def test_eight_cold_processes_leave_each_signature_its_own_code(kernels):
    assert [call.result for call in kernels.call_at_once([1.25, 3] * 4)] == [2.5, 6] * 4
    assert list(map(outcome, kernels.call_at_once([1.25, 3]))) == [(2.5, "cached"), (6, "cached")]


def test_an_edit_of_a_callee_in_a_subfolder_runs_the_new_code(kernels):
    assert outcome(kernels.call(3)) == (6, "compiled")
    kernels.write_callee("10 * x")
    assert outcome(kernels.call(3)) == (30, "compiled")
    assert outcome(kernels.call(3)) == (30, "cached")


def test_renaming_a_file_alone_runs_the_new_code(kernels):
    folder = kernels.package / "cpu/outer/inner"
    (folder / "callee.py").rename(folder / "a.py")
    kernels.write_callee("10 * x")
    assert outcome(kernels.call(3)) == (30, "compiled")
    # The texts stay the same, and in the same order.
    (folder / "callee.py").rename(folder / "z.py")
    (folder / "a.py").rename(folder / "callee.py")
    assert outcome(kernels.call(3)) == (6, "compiled")


@pytest.mark.parametrize(
    "setting",
    [
        {"FASTTREE_STOCK_PIPELINE": "1"},
        {"NUMBA_BOUNDSCHECK": "1"},
        {"NUMBA_OPT": "1"},
    ],
    ids=str,
)
def test_other_builds_are_kept_apart(kernels, setting):
    kernels.call(3)
    assert outcome(kernels.call(3, **setting)) == (6, "compiled")
    assert outcome(kernels.call(3, **setting)) == (6, "cached")
    assert outcome(kernels.call(3)) == (6, "cached")


@pytest.mark.parametrize(
    "change",
    [
        "del numba.core.caching.IndexDataCacheFile",
        "del numba.core.caching.Cache._index_key",
        "del numba.core.caching.IndexDataCacheFile.load",
        "numba.core.caching.CompileResultCacheImpl.rebuild = lambda self: None",
        "numba.core.caching.CompileResultCacheImpl.reduce = lambda self: None",
    ],
)
def test_a_change_in_numbas_cache_costs_only_a_compile(kernels, change):
    assert outcome(kernels.call(3, before=change)) == (6, "compiled")
    assert outcome(kernels.call(3, before=change)) == (6, "compiled")


def test_no_folder_can_be_written(kernels):
    for folder in (kernels.package / "cpu/__pycache__", kernels.folder / "home"):
        folder.touch()  # Unlike a permission, a file in the way stops root too.
    assert outcome(kernels.call(3)) == (6, "compiled")


def test_a_full_disk_costs_only_another_compile(kernels):
    little_room = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))"
    assert outcome(kernels.call(3, before=little_room)) == (6, "compiled")
    assert outcome(kernels.call(3)) == (6, "compiled")


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_file_that_a_crash_cut_short_is_replaced(kernels, suffix):
    kernels.call(3)
    (path,) = kernels.folder.rglob(f"*.{suffix}")
    path.write_bytes(path.read_bytes()[:40])
    assert outcome(kernels.call(3)) == (6, "compiled")
    assert outcome(kernels.call(3)) == (6, "cached")
