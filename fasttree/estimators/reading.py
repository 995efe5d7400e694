"""Methods that put a fitted model into words and pictures."""

from fasttree.estimators.fitted import Fitted


class Reading(Fitted):
    pass
