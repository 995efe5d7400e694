"""The build back end: hatchling, with a hook that puts the usual kernels in a wheel, compiled.

FASTTREE_SKIP_COMPILE=1 leaves them out. So does an editable install, whose sources will change.
"""

import os
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import Any

from hatchling import build
from hatchling.build import *  # noqa: F403 (the steps of a build that stay as they are)
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

ROOT = Path(__file__).parent


def is_compiling_skipped() -> bool:
    return os.environ.get("FASTTREE_SKIP_COMPILE", "") not in ("", "0")


def get_requires_for_build_wheel(config_settings: dict[str, Any] | None = None) -> list[str]:
    """Compiling runs fasttree. A hook's own dependencies would slow editable installs too."""
    requirements = build.get_requires_for_build_wheel(config_settings)
    if is_compiling_skipped():
        return requirements
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    return [*requirements, *project["dependencies"]]


def compile_usual_kernels(cache: Path) -> bool:
    """Fill an empty cache from this source tree, and say whether that worked."""
    # pip points PYTHONPATH at the build's dependencies.
    paths = [ROOT, ROOT / "kernels", *filter(None, [os.environ.get("PYTHONPATH")])]
    settings = {"PYTHONPATH": os.pathsep.join(map(str, paths)), "NUMBA_CACHE_DIR": str(cache)}
    command = [sys.executable, "-m", "fasttree", "compile", "--usual"]
    return subprocess.run(command, cwd=ROOT, env=os.environ | settings).returncode == 0


class CompileKernels(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable" or is_compiling_skipped():
            return
        self._cache = tempfile.TemporaryDirectory()  # It lasts until the wheel is written.
        cache = Path(self._cache.name)
        if not compile_usual_kernels(cache):
            self.app.display_warning("Compiling failed, so kernels will compile on first use.")
            return
        for path in cache.glob("fasttree/*/*.nbc"):
            destination = f"fasttree_kernels/precompiled/{path.parent.name}/{path.name}"
            build_data["force_include"][str(path)] = destination
        # The machine code fits one Python and platform.
        build_data.update(pure_python=False, infer_tag=True)
