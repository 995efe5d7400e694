"""Cut a fitted model back without refitting."""

from fasttree.estimators.fitted import Fitted


class Pruning(Fitted):
    pass
