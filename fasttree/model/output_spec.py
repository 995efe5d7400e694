"""What a model predicts."""

from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np


class OutputSpec(NamedTuple):
    """A model's outputs and their classes.

    Attributes
    ----------
    class_counts : tuple of int
        Each output's number of classes, or 0 in regression.
    lists_both : bool
        Whether leaves list the shares of both of two classes, as they do for more classes. A model
        from scikit-learn needs that, since it rounds and adds up each class's shares separately.
    """

    class_counts: tuple[int, ...]
    lists_both: bool = False

    @property
    def n_outputs(self) -> int:
        return len(self.class_counts)

    @property
    def n_classes(self) -> int:
        """The number of classes of all outputs together."""
        return sum(self.class_counts)

    @property
    def width(self) -> int:
        """How many numbers a row's prediction has: one per class or, in regression, per output."""
        return sum(self.class_counts) or len(self.class_counts)

    @property
    def is_scalar(self) -> bool:
        """Whether a leaf is one number: a target, or the share of the second of two classes."""
        return len(self.class_counts) == 1 and self.class_counts[0] <= 2 and not self.lists_both

    @property
    def n_sums(self) -> int:
        """How many numbers are added up over the trees for each row."""
        return 1 if self.is_scalar else self.width

    @property
    def first_classes(self) -> list[int]:
        """Where each output's first class stands among the classes of all outputs."""
        return [classes.start for classes in self.class_slices()]

    def class_slices(self) -> list[slice]:
        """Where each output's classes stand among the classes of all outputs."""
        return [slice(*ends) for ends in pairwise(accumulate(self.class_counts, initial=0))]

    def by_output(self, shares: np.ndarray) -> np.ndarray:
        """(n, n_classes) shares as (n, n_outputs, max_n_classes), padded with zeros."""
        padded = np.zeros((len(shares), self.n_outputs, max(self.class_counts)))
        for output, classes in enumerate(self.class_slices()):
            padded[:, output, : self.class_counts[output]] = shares[:, classes]
        return padded
