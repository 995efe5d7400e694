"""Compute the common scores from the rows' losses, without calling scikit-learn's scorers."""

import numpy as np

CLASSIFICATION_SCORINGS = ("accuracy",)
REGRESSION_SCORINGS = (
    "r2",
    "neg_mean_squared_error",
    "neg_root_mean_squared_error",
    "neg_mean_absolute_error",
)


def weighted_mean(shares: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Average `values` (n_rows, n_outputs) over the rows, whose `shares` add up to 1."""
    return np.einsum("r,ro->o", shares, values)  # BLAS's sums would depend on its threads.


class MeanLoss:
    """A score that follows from the weighted mean of the rows' losses.

    It scores the training rows and the validation rows at once.

    Parameters
    ----------
    scoring : str
        One of `CLASSIFICATION_SCORINGS` or `REGRESSION_SCORINGS`.
    truth : ndarray of shape (n_rows, n_outputs)
        The targets, as numbers or class numbers.
    shares : ndarray of shape (2, n_rows)
        Each row's share of the training weight, and of the validation weight.
    """

    def __init__(self, scoring: str, truth: np.ndarray, shares: np.ndarray) -> None:
        self._scoring = scoring
        self._truth = truth
        self._shares = shares
        if scoring == "r2":
            self._variances = np.array([self._variance(row_shares) for row_shares in shares])

    def _variance(self, shares: np.ndarray) -> np.ndarray:
        # Measure from a row that counts, so that constant targets give exactly 0.
        deviations = self._truth - self._truth[shares.argmax()]
        deviations -= weighted_mean(shares, deviations)
        return weighted_mean(shares, np.square(deviations, out=deviations))

    def partial_means(self, predictions: np.ndarray, rows: slice) -> np.ndarray:
        """Return what a block of rows adds to the mean losses.

        Parameters
        ----------
        predictions : ndarray of shape (n_models, n_block_rows, n_outputs)
            Each model's predictions for the block.
        rows : slice
            The block's rows.

        Returns
        -------
        ndarray of shape (n_models, 2, n_losses)
            For training and for validation. Accuracy has one loss, and the rest one per output.
        """
        if self._scoring == "accuracy":
            is_right = (predictions == self._truth[rows]).all(axis=2, keepdims=True)
            losses = is_right.astype(np.float64)
        else:
            losses = predictions - self._truth[rows]
            loss_function = np.abs if self._scoring == "neg_mean_absolute_error" else np.square
            loss_function(losses, out=losses)
        means = [np.einsum("r,mro->mo", shares, losses) for shares in self._shares[:, rows]]
        return np.stack(means, axis=1)

    def scores(self, means: np.ndarray) -> np.ndarray:
        """Return (n_models, 2) scores, from the `partial_means` added up over all rows."""
        if self._scoring == "accuracy":
            return means[..., 0].round(13)  # Equal counts must tie.
        if self._scoring == "r2":
            # Of constant targets, a perfect prediction scores 1 and any other 0.
            with np.errstate(all="ignore"):
                scores = np.where(self._variances > 0, 1 - means / self._variances, means == 0)
            return scores.mean(axis=2)
        if self._scoring == "neg_root_mean_squared_error":
            means = np.sqrt(means)
        return -means.mean(axis=2)
