"""Save, load and pickle estimators."""

from typing import Any

from fasttree.data.pickles import check_stamp, stamp
from fasttree.estimators.fitted import Fitted


class Saving(Fitted):
    def __getstate__(self) -> dict[str, Any]:
        state = stamp(super().__getstate__())
        if "_built" in state:
            state["_built"] = {}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(check_stamp(state, self))
