"""When kernels are compiled by Numba's stock pipeline, and that they then work as usual."""

import os
import subprocess
import sys

import numpy as np
import pytest
from kernel_copies import KernelCopy, needs_fork

import fasttree

pytestmark = needs_fork

IMPORT_FAST_COMPILE = "from fasttree_kernels.cpu.compiler import fast_compile; "


@pytest.fixture
def kernels(tmp_path):
    return KernelCopy(tmp_path)


@pytest.mark.parametrize(
    "environment", [{}, {"FASTTREE_STOCK_PIPELINE": "0"}, {"NUMBA_DEBUG_CACHE": "1"}], ids=str
)
def test_the_shortcuts_fit_the_installed_numba(kernels, environment):
    call = kernels.call(3, **environment)
    assert (call.result, call.stock_reason, call.warnings) == (6, None, [])
    assert "optnone" in call.llvm  # Only `fast_compile` marks the wrapper so.


@pytest.mark.parametrize(
    "variable",
    ["FASTTREE_STOCK_PIPELINE", "NUMBA_EXTEND_VARIABLE_LIFETIMES", "NUMBA_LLVM_PASS_TIMINGS"],
)
def test_a_variable_chooses_the_stock_pipeline(kernels, variable):
    call = kernels.call(3, **{variable: "1"})
    assert (call.result, call.warnings) == (6, [])
    assert variable.removeprefix("NUMBA_") in call.stock_reason
    assert "optnone" not in call.llvm


@pytest.mark.parametrize("variable", ["NUMBA_DEBUGINFO", "NUMBA_ENABLE_PROFILING"])
def test_debuggers_and_profilers_see_the_lines_of_inlined_functions(kernels, variable):
    kernels.call(3, FASTTREE_STOCK_PIPELINE="1")  # Its code in the cache must not be used.
    call = kernels.call(3, **{variable: "1"})
    assert call.result == 6 and call.stock_reason
    assert '!DIFile(filename: "callee.py"' in call.llvm
    assert '!DILocalVariable(name: "x"' in call.llvm


@pytest.mark.parametrize(
    "variable, value, text",
    [
        ("NUMBA_DUMP_IR", "1", "IR DUMP: scaled"),
        ("NUMBA_DUMP_ANNOTATION", "1", "return 2 * x"),
        ("NUMBA_DUMP_ASSEMBLY", "1", "ASSEMBLY scaled"),
        ("NUMBA_DEBUG_PRINT_AFTER", "ir_legalization", "AFTER ir_legalization"),
    ],
)
def test_dumps_show_inlined_functions_in_every_run(kernels, variable, value, text):
    for _ in range(2):
        call = kernels.call(3, **{variable: value})
        assert call.result == 6 and text in call.printed


@pytest.mark.parametrize(
    "change, reason",
    [
        ("numba.__version__ = '0.99.0rc1'", "Numba 0.99.0rc1 is untested"),
        ("numba.__version__ = '0.60.0'", "Numba 0.60.0 is untested"),
        ("del numba.core.codegen.JITCodeLibrary", "JITCodeLibrary"),
        (
            "from numba.core.lowering import Lower; method = Lower.lower_binop; "
            "del Lower.lower_binop; "
            "Lower.__getattr__ = lambda self, name: method.__get__(self) "
            "if name == 'lower_binop' else object.__getattribute__(self, name)",
            "Lower has no lower_binop",
        ),
    ],
    ids=["newer", "older", "class", "method"],
)
def test_a_numba_that_does_not_fit_is_noticed_on_import(kernels, change, reason):
    call = kernels.call(3, before=change)
    assert (call.result, call.warnings) == (6, [])
    assert reason in call.stock_reason


@pytest.mark.parametrize(
    "change, reason",
    [
        ("numba.core.untyped_passes.WithLifting._name = 'renamed'", "with_lifting"),
        (IMPORT_FAST_COMPILE + "fast_compile._Lower.lower_binop = None", "not callable"),
        # A mistake in typing looks like the kernel's own.
        (
            IMPORT_FAST_COMPILE
            + "fast_compile._CachingTypingContext.resolve_function_type = lambda *_: None",
            "Invalid use",
        ),
    ],
    ids=["pass", "lowering", "typing"],
)
def test_a_shortcut_that_fails_while_compiling_costs_only_a_warning(kernels, change, reason):
    call = kernels.call(3, before=change)
    assert call.result == 6 and reason in call.stock_reason
    (warning,) = call.warnings
    assert "FASTTREE_STOCK_PIPELINE=1" in warning
    assert kernels.call(3, before=change).was_cached
    assert not kernels.call(3).was_cached


def test_a_kernels_typing_error_is_reported_and_keeps_the_shortcuts(kernels):
    kernels.write_callee("x.no_such_field")
    call = kernels.call(3)
    assert call.result.startswith("TypingError")
    assert "Unknown attribute 'no_such_field'" in call.result and "callee.py" in call.result
    assert (call.stock_reason, call.warnings) == (None, [])


def test_disabling_the_compiler_is_explained(kernels):
    assert "NUMBA_DISABLE_JIT. Unset it." in kernels.call(3, NUMBA_DISABLE_JIT="1").result


FIT = """
import numpy as np
import fasttree
from fasttree_kernels.cpu.compiler import pipeline

random = np.random.default_rng(0)
X = random.normal(size=(6000, 5))
y = X[:, 0] + random.normal(size=6000)
model = fasttree.RandomForestRegressor(3, random_state=0).fit(X, y)
predictions = model.predict(X)
"""


def test_both_pipelines_grow_the_same_trees(tmp_path):
    usual = {}
    exec(FIT, usual)
    save = "assert pipeline.is_stock(); model.save('model'); np.save('predictions', predictions)"
    environment = os.environ | {"FASTTREE_STOCK_PIPELINE": "1"}
    subprocess.run([sys.executable, "-c", FIT + save], cwd=tmp_path, env=environment, check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "predictions.npy"), usual["predictions"])
    for stock, fast in zip(fasttree.load(tmp_path / "model"), usual["model"], strict=True):
        for name in ("children_left", "feature", "threshold_or_nan", "value", "impurity"):
            np.testing.assert_array_equal(getattr(stock.tree_, name), getattr(fast.tree_, name))
