"""What the build hook puts in a wheel. `.ci/run` builds one with the real kernels."""

import os
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

import hatch_build

ROOT = Path(__file__).parent.parent

COMPILES = """
import os, pathlib
folder = pathlib.Path(os.environ["NUMBA_CACHE_DIR"], "fasttree", "version")
folder.mkdir(parents=True)
for name in ("grow.nbc", "locks"):
    (folder / name).touch()
"""


@pytest.fixture
def command(tmp_path, monkeypatch):
    """The `fasttree` command of a project that has the real settings, and no other code."""
    for name in ("pyproject.toml", "hatch_build.py", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "fasttree").mkdir()
    (tmp_path / "fasttree/__init__.py").touch()
    (tmp_path / "fasttree/__main__.py").write_text(COMPILES)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FASTTREE_SKIP_COMPILE", raising=False)
    return tmp_path / "fasttree/__main__.py"


def tag_and_kernels(build):
    name = build(os.path.abspath("dist"))
    with zipfile.ZipFile(Path("dist", name)) as wheel:
        kernels = [path for path in wheel.namelist() if "precompiled" in path]
    return name.removesuffix(".whl").split("-", 2)[2], kernels


def test_a_wheel_has_the_kernels_and_names_its_python_and_platform(command):
    tag, kernels = tag_and_kernels(hatch_build.build_wheel)
    assert kernels == ["fasttree_kernels/precompiled/version/grow.nbc"]
    assert tag.startswith(f"cp3{sys.version_info.minor}-") and not tag.endswith("any")
    assert any(name.startswith("numba") for name in hatch_build.get_requires_for_build_wheel())


def test_a_crash_while_compiling_leaves_a_wheel_without_kernels(command):
    command.write_text(COMPILES + "os._exit(139)")
    assert tag_and_kernels(hatch_build.build_wheel) == ("py3-none-any", [])


def test_the_switch_skips_compiling_and_its_dependencies(command, monkeypatch):
    monkeypatch.setenv("FASTTREE_SKIP_COMPILE", "1")
    assert tag_and_kernels(hatch_build.build_wheel) == ("py3-none-any", [])
    assert hatch_build.get_requires_for_build_wheel() == []


def test_an_editable_install_compiles_nothing(command):
    assert tag_and_kernels(hatch_build.build_editable) == ("py3-none-any", [])
    assert not any("numba" in name for name in hatch_build.get_requires_for_build_editable())
