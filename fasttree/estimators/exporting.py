"""Methods that turn a fitted model into other libraries' models."""

from fasttree.estimators.fitted import Fitted


class Exporting(Fitted):
    pass
