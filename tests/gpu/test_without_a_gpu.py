"""What happens where CuPy or a GPU is lacking."""

import os
import pickle
import subprocess
import sys

import pytest

from fasttree import DecisionTreeRegressor, device


def run(script, **environment):
    command = [sys.executable, "-c", script]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


@pytest.fixture
def no_cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    device._cupy.cache_clear()


def test_importing_never_touches_cuda():
    done = run("import sys; from fasttree import *; assert 'cupy' not in sys.modules")
    assert done.returncode == 0, done.stderr


def test_without_cupy_the_error_names_the_extra(no_cupy):
    with pytest.raises(ImportError, match="'cuda' extra"):
        DecisionTreeRegressor(backend="cuda").fit([[0], [1]], [0, 1])


def test_without_a_gpu_the_error_says_so():
    pytest.importorskip("cupy")
    script = "import fasttree; fasttree.bin_table([[0], [1]], backend='cuda')"
    assert "found no usable NVIDIA GPU" in run(script, CUDA_VISIBLE_DEVICES="").stderr


def test_a_model_from_a_gpu_predicts_without_one(make_emulator, request):
    with make_emulator().in_use():
        saved = pickle.dumps(DecisionTreeRegressor(backend="cuda").fit([[0], [1]], [3, 4]))
    request.getfixturevalue("no_cupy")
    with pytest.warns(UserWarning, match="Predicting on the CPU"):
        assert pickle.loads(saved).predict([[1], [0]]).tolist() == [4, 3]
