"""What a fit on a sparse table takes in memory, and how its time grows with the table."""

import pickle
from functools import partial

from bench.data import Data
from bench.figures import Bytes, Figures, Ratio
from bench.trial import Trial, watch_memory

_BYTES_PER_COLUMN = 32


def memory(trial: Trial) -> Figures:
    """The rise of the peak resident size. Its cost leaves out the model and 4 words a column."""
    X, y = trial.training_rows()
    fit = partial(trial.library.fit, X, y)
    fit()  # Compiling is no part of it.
    use = watch_memory(fit)
    matrix = Bytes(X.data.nbytes + X.indices.nbytes + X.indptr.nbytes)
    model = Bytes(len(pickle.dumps(use.result, protocol=5)))
    rest = max(0, use.rise - model - _BYTES_PER_COLUMN * X.shape[1])
    figures = {"matrix": matrix, "model": model, "peak extra memory": use.rise}
    return figures | {"cost": Ratio(rest / matrix)}


def growth(trial: Trial, larger: Data) -> Figures:
    """The time to fit a `larger` table, over the time to fit the case's."""
    trial.warm_up_peer()
    before, after = (
        trial.seconds(partial(trial.library.fit, *arrays.split()[:2]))
        for arrays in (trial.arrays, larger.load(trial.scale))
    )
    return {"smaller table": before, "larger table": after, "growth": Ratio(after / before)}
