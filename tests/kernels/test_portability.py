"""The kernels name no CPU: they compile for Arm, and run on x86 without wide vectors."""

import os
import platform
import subprocess
import sys

import pytest

# Each kernel that a fit and a prediction compile is turned into machine code for Arm as well.
SCRIPT = """
import gc
import llvmlite.binding as llvm
import numba
import numpy as np
from fasttree import RandomForestRegressor

random = np.random.default_rng(0)
X, y = random.normal(size=(6000, 5)), random.normal(size=6000)
settings = dict(n_estimators=3, min_samples_leaf=200, random_state=0)
models = [RandomForestRegressor(backend=b, **settings).fit(X, y) for b in ("cpu", "reference")]
np.testing.assert_allclose(models[0].predict(X), models[1].predict(X), atol=1e-12)

llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()
arm = llvm.Target.from_triple("aarch64-unknown-linux-gnu").create_target_machine()
for kernel in gc.get_objects():
    if isinstance(kernel, numba.core.registry.CPUDispatcher):
        for text in kernel.inspect_llvm().values():
            module = llvm.parse_assembly(text)
            module.triple, module.data_layout = arm.triple, str(arm.target_data)
            assert "fmadd" not in arm.emit_assembly(module)
            print(kernel.__name__)
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="on Arm the other tests show this")
def test_kernels_work_on_baseline_x86_and_compile_for_arm(tmp_path):
    baseline = {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": tmp_path}
    command = [sys.executable, "-c", SCRIPT]
    done = subprocess.run(command, env=os.environ | baseline, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert {"grow_subtrees", "encode_rows"} <= set(done.stdout.split())
