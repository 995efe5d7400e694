"""Import optional dependencies on use."""

import importlib
from typing import Any


def import_extra(module: str, extra: str) -> Any:
    """Import `module`, or raise an error that names the `extra` that installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"This needs {module.partition('.')[0]}, from fasttree's '{extra}' extra. In a clone "
            f'of fasttree, run: pip install ".[{extra}]"',
            name=error.name,
        ) from error
