"""Methods that share out a prediction, or the error, among the features."""

from fasttree.estimators.fitted import Fitted


class Attribution(Fitted):
    pass
