"""`export_text` and `export_graphviz`, and the argument checks that `plot_tree` shares."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any, Protocol, Self, TextIO, runtime_checkable

import numpy as np

from fasttree.display.boxes import BoxContents
from fasttree.display.description import Description, FittedTree
from fasttree.display.dot import DotStyle, dot_text
from fasttree.display.explanations import Explanation, ForestExplanation
from fasttree.display.formatting import TextOptions
from fasttree.display.output import write_or_return
from fasttree.display.strings import counted
from fasttree.display.text import scikit_learn_text
from fasttree.extras import import_extra
from fasttree.validation import check_choice, check_count, is_integer, refuse

_AUTO_DIGITS = 4


@runtime_checkable
class _Estimator(Protocol):
    """What this package needs of fasttree's estimators, which lie in a higher layer."""

    def _fitted_trees(self) -> Iterator[FittedTree]: ...

    def _snapshot(self) -> Self: ...

    def explain(self, row: Any) -> Any: ...


def snapshot(decision_tree: Any) -> Any:
    """The estimator as it is now, whatever another thread fits next. `describe` refuses others."""
    return decision_tree._snapshot() if isinstance(decision_tree, _Estimator) else decision_tree


def describe(decision_tree: Any, options: TextOptions) -> Description:
    """Describe a fitted tree, or raise an error that says what to pass in its place."""
    if not isinstance(decision_tree, _Estimator):
        raise TypeError(
            f"decision_tree must be a fitted fasttree tree, not a {type(decision_tree).__name__}. "
            "Pass a Pipeline's last step, and a scikit-learn tree through fasttree.from_sklearn."
        )
    tree = next(decision_tree._fitted_trees())
    if tree.model.is_forest:
        raise TypeError("A forest is shown one tree at a time: use forest[0] for its first.")
    return Description(tree, options)


def highlighted_nodes(decision_tree: _Estimator, highlight: Any) -> set[int]:
    """Return the ids of the nodes that a row passes, given the row or its explanation."""
    if highlight is None:
        return set()
    is_explained = isinstance(highlight, Explanation | ForestExplanation)
    return set(decision_tree.explain(highlight.row if is_explained else highlight).path)


def check_depth(max_depth: Any, allows_auto: bool = False) -> Any:
    """Check the depth to which a tree is shown."""
    if is_integer(max_depth, 0):
        return int(max_depth)
    if max_depth is None or (allows_auto and max_depth == "auto"):
        return max_depth
    allowed = "None or an integer from 0"
    refuse("max_depth", max_depth, f"'auto', {allowed}" if allows_auto else allowed)


def _rounding(setting: str, decimals: int | str, usual: int) -> dict[str, Any]:
    """Check a number of decimals, and return the fields of `TextOptions` that follow from it."""
    if decimals == "auto":
        return {"decimals": usual, "digits": _AUTO_DIGITS}
    if not is_integer(decimals, 0):
        refuse(setting, decimals, "'auto' or an integer from 0")
    return {"decimals": int(decimals), "digits": 0}


def box_text_options(
    feature_names: Sequence[Any] | None,
    class_names: Any,
    precision: int | str,
    show_missing: bool | str,
) -> TextOptions:
    """Check the arguments that say how names and numbers are written in a drawing's boxes."""
    return TextOptions(
        feature_names=feature_names,
        class_names=class_names,
        **_rounding("precision", precision, 3),
        max_levels=6,
        max_name_length=80,
        show_missing=show_missing,
    )


def box_contents(label: str, impurity: bool, node_ids: bool, proportion: bool) -> BoxContents:
    """Check the arguments that say what a drawing's boxes show."""
    check_choice("label", label, ("all", "root", "none"))
    return BoxContents(label, impurity, node_ids, proportion)


def check_fill_colors(fill_colors: Any, tree: Description) -> list[str] | None:
    """Check the user's colours for a tree's boxes, and return them as '#rrggbb'."""
    if fill_colors is None:
        return None
    n_classes = int(tree.view.n_classes[0])
    if np.ndim(np.asarray(fill_colors, object)) == 0 or len(fill_colors) != n_classes:
        meaning = "one for each class" if tree.model.classes else "whose tints stand for values"
        refuse("fill_colors", fill_colors, f"a list of {counted(n_classes, 'colour')}, {meaning}")
    colors = import_extra("matplotlib.colors", "plot")
    if not all(map(colors.is_color_like, fill_colors)):
        refuse("fill_colors", fill_colors, "a list of colours that Matplotlib knows")
    return list(map(colors.to_hex, fill_colors))


def export_text(
    decision_tree: Any,
    *,
    feature_names: Sequence[Any] | None = None,
    class_names: Any = None,
    max_depth: int | None = 10,
    spacing: int = 3,
    decimals: int | str = "auto",
    show_weights: bool = False,
    show_missing: bool | str = "auto",
) -> str:
    """Write a fitted tree's conditions and leaves as indented lines.

    Parameters
    ----------
    decision_tree : estimator
        A fitted fasttree tree. Of a forest, pass one tree, such as `forest[0]`.
    feature_names : sequence of str, default=None
        Names to use in place of those that the tree was fitted with.
    class_names : sequence of str, default=None
        Names to use in place of `classes_`, in their order. For several outputs, a list for each.
    max_depth : int or None, default=10
        The depth of the last splits that are shown, with the root at 0. None shows all.
    spacing : int, default=3
        The width of each step of indentation.
    decimals : int or "auto", default="auto"
        The decimals of numbers. "auto" is 2, or more to show four digits, or a threshold such as
        7.195 in full. With any setting, a threshold gets more if it would read as 0, be off by over
        5%, or read like another on its path.
    show_weights : bool, default=False
        Add the weight of each class to a classifier's leaves.
    show_missing : bool or "auto", default="auto"
        Mark the branch that missing values take. "auto" marks it for the features that had some
        in training.

    Returns
    -------
    str
        A line for each branch and each leaf, laid out as by scikit-learn's `export_text`.
    """
    options = TextOptions(
        feature_names=feature_names,
        class_names=class_names,
        **_rounding("decimals", decimals, 2),
        padded=True,
        unnamed="feature_{}",
        above="> ",
        show_missing=show_missing,
    )
    tree = describe(decision_tree, options)
    spacing = check_count("spacing", spacing, 1)
    return scikit_learn_text(tree, check_depth(max_depth), spacing, show_weights)


def export_graphviz(
    decision_tree: Any,
    out_file: str | PathLike[str] | TextIO | None = None,
    *,
    max_depth: int | None = None,
    feature_names: Sequence[Any] | None = None,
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
    precision: int | str = "auto",
    fontname: str = "helvetica",
    fill_colors: Sequence[Any] | None = None,
    show_missing: bool | str = "auto",
    highlight: Any = None,
) -> str | None:
    """Write a fitted tree in Graphviz's DOT language.

    Parameters
    ----------
    decision_tree : estimator
        A fitted fasttree tree. Of a forest, pass one tree, such as `forest[0]`.
    out_file : path or open text file, default=None
        Where to write. None returns the text.
    max_depth : int, default=None
        The depth of the deepest boxes, which say how many leaves lie below. None shows all.
    feature_names, class_names : sequence of str, default=None
        As in `plot_tree`.
    label : {"all", "root", "none"}, default="all"
        Which boxes name their figures, as in "samples = 4".
    filled : bool, default=False
        Colour the boxes, as in `plot_tree`.
    leaves_parallel : bool, default=False
        Line up all leaves at the far end of the drawing.
    impurity : bool, default=True
        Show each node's impurity.
    node_ids : bool, default=False
        Show each node's id in `tree_`.
    proportion : bool, default=False
        Show shares in place of counts.
    rotate : bool, default=False
        Draw the tree from left to right.
    rounded : bool, default=False
        Round the corners of the boxes.
    special_characters : bool, default=False
        Write HTML-like labels, with ≤ in place of <=.
    precision : int or "auto", default="auto"
        As in `plot_tree`.
    fontname : str, default="helvetica"
        The font of all text.
    fill_colors : list, default=None
        As in `plot_tree`. It needs Matplotlib.
    show_missing : bool or "auto", default="auto"
        As in `export_text`.
    highlight : row or explanation, default=None
        Mark the path of this row, even below `max_depth`.

    Returns
    -------
    str or None
        The DOT text, or None if it was written to `out_file`.
    """
    options = box_text_options(feature_names, class_names, precision, show_missing)
    if special_characters:
        options = replace(options, at_most="≤")
    decision_tree = snapshot(decision_tree)
    tree = describe(decision_tree, options)
    contents = box_contents(label, impurity, node_ids, proportion)
    palette = check_fill_colors(fill_colors, tree) if filled else None
    style = DotStyle(
        filled, leaves_parallel, rotate, rounded, special_characters, fontname, palette
    )
    highlighted = highlighted_nodes(decision_tree, highlight)
    text = dot_text(tree, check_depth(max_depth), highlighted, contents, style)
    return write_or_return(text, out_file)
