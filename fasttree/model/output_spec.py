"""What a model predicts."""

from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np


class OutputSpec(NamedTuple):
    """`class_counts` has one entry per output: its number of classes, or 0 in regression.

    With `lists_both`, the leaves of two classes list their shares as those of more classes do.
    A model from scikit-learn needs that, since it rounds and adds up each class's shares apart.
    """

    class_counts: tuple[int, ...]
    lists_both: bool = False

    @property
    def n_outputs(self) -> int:
        return len(self.class_counts)

    @property
    def n_classes(self) -> int:
        """Of all outputs together."""
        return sum(self.class_counts)

    @property
    def width(self) -> int:
        """The numbers in a row's prediction: one per class or, in regression, per output."""
        return sum(self.class_counts) or len(self.class_counts)

    @property
    def is_scalar(self) -> bool:
        """Whether a leaf is one number: a target, or the share of the second of two classes."""
        return len(self.class_counts) == 1 and self.class_counts[0] <= 2 and not self.lists_both

    @property
    def n_sums(self) -> int:
        """The numbers that are added up over the trees for each row."""
        return 1 if self.is_scalar else self.width

    @property
    def first_classes(self) -> list[int]:
        """Where each output's first class stands among all."""
        return [own.start for own in self.class_slices()]

    def class_slices(self) -> list[slice]:
        """Where each output's classes stand among all."""
        return [slice(*ends) for ends in pairwise(accumulate(self.class_counts, initial=0))]

    def by_output(self, shares: np.ndarray) -> np.ndarray:
        """(n, n_classes) shares as (n, n_outputs, most classes), 0 where an output has fewer."""
        padded = np.zeros((len(shares), self.n_outputs, max(self.class_counts)))
        for output, own in enumerate(self.class_slices()):
            padded[:, output, : own.stop - own.start] = shares[:, own]
        return padded
