"""What a peer's user writes in place of file input and a command line. Polars reads the files.

As a program it takes a pickled function of this module, with its arguments, on standard input.
"""

import pickle
import sys
from pathlib import Path
from typing import Any

import numpy as np

from bench.data import TARGET
from bench.libraries import Library


def _read(path: Path) -> tuple[np.ndarray, np.ndarray]:
    import polars as pl

    frame = pl.read_csv(path) if path.suffix == ".csv" else pl.read_parquet(path)
    return frame.drop(TARGET).to_numpy(), frame[TARGET].to_numpy()


def fit_file(library: Library, data: Path) -> Any:
    return library.fit(*_read(data))


def fit(library: Library, data: Path, model: Path) -> None:
    library.save(fit_file(library, data), model)


def predict(library: Library, model: Path, data: Path, output: Path) -> None:
    import polars as pl

    X, _ = _read(data)
    predicted = library.predict(library.load(model), X)
    pl.DataFrame({"prediction": predicted}).write_csv(output)


if __name__ == "__main__":
    pickle.load(sys.stdin.buffer)()
