"""A CPU criterion is one module, found by name, that states every operation."""

import pytest

from fasttree.criteria import CRITERIA
from fasttree_kernels.cpu.compiler.dispatch import do_nothing, implements
from fasttree_kernels.cpu.criteria import specialise_criterion
from fasttree_kernels.cpu.criteria.entropy import Entropy
from fasttree_kernels.cpu.node.interfaces import Criterion, Layout, Problem


def problem_of(n_classes, n_outputs):
    return Problem(
        n_rows=10,
        n_outputs=n_outputs,
        n_classes=n_classes,
        n_first_classes=None,
        max_slots=4,
        count_bits=0,
        has_float_weights=False,
        has_random_thresholds=False,
    )


@pytest.mark.parametrize("name", CRITERIA)
@pytest.mark.parametrize("n_outputs", [1, 2])
def test_each_criterion_comes_from_the_module_of_its_name(name, n_outputs):
    criterion = CRITERIA[name]
    problem = problem_of(2 * n_outputs if criterion.is_classification else 0, n_outputs)
    criterion_type = specialise_criterion(criterion.name, problem).criterion_type
    assert criterion_type.__module__ == f"fasttree_kernels.cpu.criteria.{criterion.name}"


def test_a_criterion_without_a_module_is_an_error():
    with pytest.raises(NotImplementedError, match="The criterion 'huber' has no module"):
        specialise_criterion("huber", problem_of(0, 1))


def test_a_missing_operation_is_named():
    class Huber:
        layout: Layout

        begin_node = do_nothing

    with pytest.raises(TypeError, match="Huber lacks score, gain, unsplit_score, penalty, "):
        implements(Criterion)(Huber)


def test_a_copied_class_needs_a_name_of_its_own():
    copy = type(Entropy.__name__, (), {"__module__": "huber"})
    with pytest.raises(TypeError, match=r"huber\.Entropy has the name of one in"):
        implements()(copy)
