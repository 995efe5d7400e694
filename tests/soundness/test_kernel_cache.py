"""The kernels' disk cache under cold starts, upgrades, other processors, damage and signals."""

import os
import platform
import shutil
import time

import pytest
from kernel_copies import KernelCopy, needs_fork
from llvmlite import binding

from fasttree import DecisionTreeClassifier

pytestmark = needs_fork


@pytest.fixture
def kernels(tmp_path):
    return KernelCopy(tmp_path)


def outcome(call):
    return call.result, "cached" if call.was_cached else "compiled"


def cached_files(folder):
    return list(folder.rglob("*.nbc"))


def test_eight_cold_processes_compile_each_signature_once(kernels):
    calls = kernels.call_at_once([1.25, 3] * 4)
    assert [call.result for call in calls] == [2.5, 6] * 4
    assert sorted(call.result for call in calls if not call.was_cached) == [2.5, 6]
    assert list(map(outcome, kernels.call_at_once([1.25, 3]))) == [(2.5, "cached"), (6, "cached")]


def test_a_wait_is_explained_once_even_without_a_terminal(kernels):
    (message,) = kernels.call(run="tiny(3) + tiny(1.5)").logged
    assert "compiling kernels" in message and "Later runs reuse them" in message
    assert kernels.call(3).logged == []


def test_an_edit_of_a_callee_in_a_subfolder_runs_the_new_code(kernels):
    assert outcome(kernels.call(3)) == (6, "compiled")
    kernels.write_callee("10 * x")
    assert outcome(kernels.call(3)) == (30, "compiled")
    assert outcome(kernels.call(3)) == (30, "cached")


def test_each_criterion_loads_its_own_closure_of_a_kernel():
    for criterion, impurity in [("gini", 0.5), ("entropy", 1.0)]:
        tree = DecisionTreeClassifier(criterion=criterion, backend="reference")
        assert tree.fit([[0], [1]], [0, 1]).tree_.impurity[0] == impurity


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
        "del numba.core.compiler.CompileResult._reduce",
        "numba.core.compiler.CompileResult._rebuild = lambda: None",
    ],
)
def test_a_change_in_numbas_cache_costs_only_a_compile(kernels, change):
    assert outcome(kernels.call(3, before=change)) == (6, "compiled")
    assert outcome(kernels.call(3, before=change)) == (6, "compiled")


def test_no_folder_can_be_written(kernels):
    for folder in (kernels.package / "__pycache__", kernels.folder / "home"):
        folder.touch()  # Unlike a permission, a file in the way stops root too.
    call = kernels.call(3)
    assert outcome(call) == (6, "compiled") and "set NUMBA_CACHE_DIR" in call.logged[0]


def test_a_cache_that_has_become_read_only_is_still_read(kernels):
    kernels.call(3)
    read_only = "import pathlib; pathlib.Path.touch = lambda path: open('/', 'w')"
    assert outcome(kernels.call(3, before=read_only)) == (6, "cached")


def test_a_wheels_kernels_load_from_another_path_and_nothing_is_written(kernels, tmp_path):
    kernels.call(3)
    installed = KernelCopy(tmp_path / "elsewhere")
    shutil.move(kernels.package / "__pycache__/fasttree", installed.package / "precompiled")
    files = set(installed.folder.rglob("*"))
    assert outcome(installed.call(3)) == (6, "cached")
    assert set(installed.folder.rglob("*")) == files
    assert outcome(installed.call(3, before="numba.__version__ += '1'")) == (6, "compiled")


def test_a_full_disk_costs_only_another_compile(kernels):
    little_room = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))"
    assert outcome(kernels.call(3, before=little_room)) == (6, "compiled")
    assert outcome(kernels.call(3)) == (6, "compiled")


@pytest.mark.parametrize("damage", ["cut short", "one bit", "another kernel's"])
def test_a_damaged_file_is_replaced(kernels, damage):
    kernels.call(3)
    (path,) = cached_files(kernels.folder)
    content = bytearray(path.read_bytes())
    if damage == "cut short":
        del content[40:]
    elif damage == "one bit":
        content[content.index(b"\x7fELF") + 70] ^= 1  # In the machine code.
    else:
        kernels.call(1.25)
        (other,) = set(cached_files(kernels.folder)) - {path}
        content = other.read_bytes()
    path.write_bytes(content)
    assert outcome(kernels.call(3)) == (6, "compiled")
    assert outcome(kernels.call(3)) == (6, "cached")


# ---- Old versions


def test_a_version_is_deleted_when_no_installation_uses_it(tmp_path):
    shared = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    first, second = KernelCopy(tmp_path / "first"), KernelCopy(tmp_path / "second")
    first.call(3, **shared)
    assert outcome(second.call(3, **shared)) == (6, "cached")
    for factor in (10, 20):
        first.write_callee(f"{factor} * x")
        assert outcome(first.call(3, **shared)) == (3 * factor, "compiled")
        assert outcome(second.call(3, **shared)) == (6, "cached")
        assert len(cached_files(tmp_path / "cache")) == 2

    long_ago = time.time() - 40 * 24 * 3600
    for claim in tmp_path.rglob("*.claim"):
        os.utime(claim, (long_ago, long_ago))
    assert outcome(first.call(3, **shared)) == (60, "cached")
    assert len(cached_files(tmp_path / "cache")) == 1


# ---- Processors

needs_avx2 = pytest.mark.skipif(
    platform.machine() != "x86_64" or not binding.get_host_cpu_features()["avx2"],
    reason="it pretends to be on other x86 processors",
)


def lacking(prefix):
    """Code after which the host seems to lack the features whose names start with `prefix`."""
    return (
        "from llvmlite import binding; features = binding.get_host_cpu_features(); "
        f"features.update({{name: False for name in features if name.startswith({prefix!r})}}); "
        "binding.get_host_cpu_features = lambda: features; "
        "binding.get_host_cpu_name = lambda: 'x86-64'"
    )


@needs_avx2
def test_code_serves_any_processor_that_has_its_instructions(kernels):
    kernels.call(3)
    assert outcome(kernels.call(3, before=lacking("avx512"))) == (6, "cached")
    for feature in ("avx2", "bmi2"):
        assert outcome(kernels.call(3, before=lacking(feature))) == (6, "compiled")
    assert outcome(kernels.call(3, NUMBA_CPU_NAME="generic")) == (6, "compiled")


@needs_avx2
def test_a_wide_kernel_needs_its_narrow_copy_without_avx512(tmp_path):
    kernels = KernelCopy(tmp_path, "wide_kernel")
    kernels.call(3)
    has_avx512 = binding.get_host_cpu_features()["avx512vl"]
    assert kernels.call(3, before=lacking("avx512")).was_cached != has_avx512

    importing = "from fasttree_kernels.cpu.compiler.jit import compile_narrow_copies"
    kernels.call(before=importing, run="tiny(1.25), compile_narrow_copies()")
    assert outcome(kernels.call(1.25, before=lacking("avx512"))) == (2.5, "cached")


# ---- Interruptions

WHILE_COMPILING = """
import os, signal, threading, time
from numba.core import event

def while_compiling(action):
    class Listener(event.Listener):
        def on_start(self, _):
            event.unregister("numba:run_pass", self)
            action()
        def on_end(self, _):
            pass
    event.register("numba:run_pass", Listener())

def press_ctrl_c(tiny):
    while_compiling(lambda: signal.raise_signal(signal.SIGINT))
    try:
        tiny(3)
    except KeyboardInterrupt:
        return len(tiny.signatures), tiny(1.25), signal.getsignal(signal.SIGINT).__name__

def fork(tiny):
    is_compiling = threading.Event()
    while_compiling(is_compiling.set)
    threading.Thread(target=tiny, args=[3]).start()
    is_compiling.wait()
    if (child := os.fork()) == 0:
        signal.alarm(60)
        os._exit(int(tiny(3) + tiny(0.5)))
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
"""


def test_ctrl_c_arrives_once_the_kernel_is_whole(kernels):
    call = kernels.call(before=WHILE_COMPILING, run="press_ctrl_c(tiny)")
    assert call.result == (1, 2.5, "default_int_handler")


def test_a_child_forked_while_another_thread_compiles_can_compile(kernels):
    assert kernels.call(before=WHILE_COMPILING, run="fork(tiny)").result == 7
