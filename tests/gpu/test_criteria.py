"""Each criterion is one module, found by its name."""

import pkgutil
import sys
from types import ModuleType

import pytest

from fasttree.criteria import CRITERIA
from fasttree_kernels.gpu import criteria
from fasttree_kernels.gpu.criteria import gini, load_criterion, poisson


def test_the_criteria_that_run_on_the_gpu_are_those_with_a_complete_module():
    on_gpu = {criterion for criterion in CRITERIA.values() if criterion.runs_on_gpu}
    modules = {module.name for module in pkgutil.iter_modules(criteria.__path__)}
    assert {criterion.name for criterion in on_gpu} == modules
    for criterion in on_gpu:
        load_criterion(criterion.name, criterion.is_classification)


@pytest.mark.parametrize(
    ("complete", "lacking"),
    [(poisson, "score"), (poisson, "CENTRES_TARGETS"), (gini, "class_term"), (gini, "add_sum")],
)
def test_an_incomplete_module_is_refused_with_what_it_lacks(monkeypatch, complete, lacking):
    draft = ModuleType(f"{criteria.__name__}.draft")
    for name, member in vars(complete).items():
        if name != lacking and not name.startswith("__"):
            setattr(draft, name, member)
    monkeypatch.setitem(sys.modules, draft.__name__, draft)
    with pytest.raises(NotImplementedError, match=f"draft must define {lacking}:"):
        load_criterion("draft", is_classification=complete is gini)
