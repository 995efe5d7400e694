"""A tree as text and as DOT, with scikit-learn's arguments."""

from dataclasses import replace
from typing import Any

from fasttree.display.boxes import IN_BOXES, Contents
from fasttree.display.description import Description
from fasttree.display.dot import Look, dot_text
from fasttree.display.output import deliver
from fasttree.display.scales import Wording
from fasttree.display.text import scikit_learn_text
from fasttree.estimators.reading import Reading, check_depth
from fasttree.training.params import check_choice, check_count


def describe(decision_tree: Any, wording: Wording) -> Description:
    """The words for a fitted tree, or an error that says what to pass in its place."""
    if not isinstance(decision_tree, Reading):
        raise TypeError(
            f"decision_tree must be a fitted fasttree tree, not a {type(decision_tree).__name__}. "
            "Pass a Pipeline's last step, and a scikit-learn tree through fasttree.from_sklearn."
        )
    return Description(decision_tree._subject(), wording)


def box_wording(
    feature_names: Any, class_names: Any, precision: Any, show_missing: bool | str
) -> Wording:
    return replace(
        IN_BOXES,
        feature_names=feature_names,
        class_names=class_names,
        decimals=check_count("precision", precision, 0),
        show_missing=show_missing,
    )


def box_contents(label: str, impurity: bool, node_ids: bool, proportion: bool) -> Contents:
    check_choice("label", label, ("all", "root", "none"))
    return Contents(label, impurity, node_ids, proportion)


def export_text(
    decision_tree: Any,
    *,
    feature_names: Any = None,
    class_names: Any = None,
    max_depth: int | None = 10,
    spacing: int = 3,
    decimals: int = 2,
    show_weights: bool = False,
    show_missing: bool | str = "auto",
) -> str:
    """A fitted tree's questions and leaves, as indented lines.

    feature_names  in place of the names that the tree was fitted with
    class_names    in place of `classes_`, in their order; a list for each of several outputs
    max_depth      of the last questions shown, with the root's at 0; None for all
    spacing        the width of a level's indent
    decimals       of numbers. A threshold gets more if it would read as 0, be off by over 5%,
                   or read like another on its path.
    show_weights   adds the weight of each class to a classifier's leaves
    show_missing   marks the branch that missing values take. "auto" does so for the features on
                   which they do not simply follow the branch with more samples.
    """
    wording = Wording(
        feature_names,
        class_names,
        decimals=check_count("decimals", decimals, 0),
        digits=0,
        padded=True,
        unnamed="feature_{}",
        above="> ",
        show_missing=show_missing,
    )
    tree = describe(decision_tree, wording)
    spacing = check_count("spacing", spacing, 1)
    return scikit_learn_text(tree, check_depth(max_depth), spacing, show_weights)


def export_graphviz(
    decision_tree: Any,
    out_file: Any = None,
    *,
    max_depth: int | None = None,
    feature_names: Any = None,
    class_names: Any = None,
    label: str = "all",
    filled: bool = False,
    leaves_parallel: bool = False,
    impurity: bool = True,
    node_ids: bool = False,
    proportion: bool = False,
    rotate: bool = False,
    rounded: bool = False,
    special_characters: bool = False,
    precision: int = 3,
    fontname: str = "helvetica",
    show_missing: bool | str = "auto",
    highlight: Any = None,
) -> str | None:
    """A fitted tree in Graphviz's DOT language: returned, or written to `out_file`.

    out_file            a path or an open text file
    max_depth           of the deepest boxes, which say how many leaves they fold; None for all
    leaves_parallel     puts all leaves on one level
    rotate              grows the tree from left to right
    special_characters  writes HTML-like labels, with a true sign for <=
    fontname            for all text

    The other arguments are those of `plot_tree`.
    """
    wording = box_wording(feature_names, class_names, precision, show_missing)
    tree = describe(decision_tree, replace(wording, at_most="≤") if special_characters else wording)
    contents = box_contents(label, impurity, node_ids, proportion)
    look = Look(filled, leaves_parallel, rotate, rounded, special_characters, fontname)
    path = decision_tree._path_of(highlight)
    return deliver(dot_text(tree, check_depth(max_depth), path, contents, look), out_file)
