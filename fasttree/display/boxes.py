"""The text in and above each box of a drawing, for Graphviz and Matplotlib alike."""

import textwrap
from typing import NamedTuple

from fasttree.display.description import Description, ShownNode
from fasttree.display.formatting import POOLED_NAME
from fasttree.display.strings import HUGE, number_text

_LINE_LENGTH = 30
_MAX_WORD_LENGTH = 42
_MAX_CLASSES_LISTED = 8
_N_LARGEST_CLASSES_NAMED = 3
# Stands for a space at which no line may break. No name holds it: control characters are escaped.
_NO_BREAK = "\0"


class BoxContents(NamedTuple):
    """What a box shows, as in scikit-learn's arguments of these names."""

    label: str = "all"
    impurity: bool = True
    node_ids: bool = False
    proportion: bool = False


def _wrap(line: str) -> list[str]:
    """Wrap a line. A sign stays with its threshold, and a word breaks only if it is very long."""
    if len(line) <= _LINE_LENGTH:
        return [line]
    name, separator, levels = line.partition(" in {")
    if separator and len(levels) < _LINE_LENGTH:
        return [*_wrap(f"{name} in"), "{" + levels]
    for sign in ("<=", "≤"):
        line = line.replace(f" {sign} ", f" {sign}{_NO_BREAK}")
    line = line.replace(" UTC", f"{_NO_BREAK}UTC")
    longest_word = min(max(map(len, line.split(" "))), _MAX_WORD_LENGTH)
    return textwrap.wrap(line, max(_LINE_LENGTH, longest_word), break_on_hyphens=False)


def _class_amounts_text(tree: Description, node: int, proportion: bool) -> str:
    """Write each class's weight or share. Of many classes, name only the largest."""
    decimals = tree.options.decimals
    total_weight = tree.view.weighted_n_node_samples.item(node)

    def amount(share: float) -> str:
        if proportion:
            return repr(round(share, decimals))
        weight = share * total_weight
        is_integer = weight < HUGE and abs(weight - round(weight)) <= 1e-9 * weight
        return str(round(weight)) if is_integer else tree.figure_text(weight)

    def output_text(shares: list[float], names: list[str]) -> str:
        if len(shares) <= _MAX_CLASSES_LISTED:
            return f"[{', '.join(map(amount, shares))}]"
        present = [number for number, share in enumerate(shares) if share]
        present.sort(key=lambda number: -round(shares[number], 12))  # Ties keep the classes' order.
        largest = present[:_N_LARGEST_CLASSES_NAMED]
        parts = [f"{names[number]}: {amount(shares[number])}" for number in largest]
        if len(present) > len(largest):
            parts[-1] += ", …"
        return "{" + ", ".join(part.replace(" ", _NO_BREAK) for part in parts) + "}"

    return "; ".join(map(output_text, tree.shares(node), tree.class_names))


def _figures(tree: Description, node: int, contents: BoxContents) -> dict[str, str]:
    """Return the "name = text" lines of a box, by name."""
    view = tree.view
    figures = {}
    if contents.impurity:
        figures[tree.criterion] = tree.impurity_text(node)
    n_samples = view.n_node_samples.item(node)
    if contents.proportion:
        share = n_samples / view.n_node_samples.item(0)
        figures["samples"] = f"{number_text(100 * share, 1)}%"
    else:
        figures["samples"] = str(n_samples)
    if not tree.model.classes:
        figures["value"] = tree.prediction_text(node)
    else:
        figures["value"] = _class_amounts_text(tree, node, contents.proportion)
        if tree.options.class_names is not False:
            figures["class"] = tree.prediction_text(node)
    return figures


def box_lines(tree: Description, node: ShownNode, contents: BoxContents) -> list[str]:
    """Return the wrapped lines of text in a node's box."""
    is_labelled = contents.label == "all" or (contents.label == "root" and node.id == 0)
    lines = []
    if contents.node_ids:
        lines.append(f"node #{node.id}" if is_labelled else f"#{node.id}")
    if node.question:
        lines.append(node.question.text(show_missing=False))
    for name, text in _figures(tree, node.id, contents).items():
        lines.append(f"{name} = {text}" if is_labelled else text)
    if node.is_folded:
        lines.append(f"({node.folded_text})")
    return [part.replace(_NO_BREAK, " ") for line in lines for part in _wrap(line)]


def branch_label(tree: Description, node: ShownNode) -> str:
    """Return the label of the branch that leads to `node`, such as "True or missing"."""
    if not (node.condition and tree.marks_missing(node)):
        return str(node.answer)
    name = node.condition.formatter.training_missing_name
    is_rare = name == POOLED_NAME and tree.options.show_missing == "auto"
    return f"{node.answer} or {'rare' if is_rare else 'missing'}"
