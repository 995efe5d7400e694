"""The text in and above each box of a drawing, for Graphviz and Matplotlib alike."""

import textwrap
from typing import NamedTuple

from fasttree.display.description import Description, Node, folded_text
from fasttree.display.scales import Wording
from fasttree.display.words import number_text

_LINE_LENGTH = 30
_MOST_CLASSES_LISTED = 8
_LARGEST_CLASSES_NAMED = 3
_GLUE = "\0"  # No name holds it, since control characters are spelled out.

IN_BOXES = Wording(digits=0, most_levels=6, longest_name=80)


class Contents(NamedTuple):
    """What a box shows, as in scikit-learn's arguments of these names."""

    label: str = "all"
    impurity: bool = True
    node_ids: bool = False
    proportion: bool = False


def _wrapped(line: str) -> list[str]:
    """A comparison stays with its threshold, and a name breaks only if it is very long."""
    if len(line) <= _LINE_LENGTH:
        return [line]
    name, found, levels = line.partition(" in {")
    if found and len(levels) < _LINE_LENGTH:
        return [*_wrapped(f"{name} in"), "{" + levels]
    for sign in ("<=", "≤"):
        line = line.replace(f" {sign} ", f" {sign}{_GLUE}")
    longest = min(max(map(len, line.split(" "))), 42)
    lines = textwrap.wrap(line, max(_LINE_LENGTH, longest), break_on_hyphens=False)
    return [own.replace(_GLUE, " ") for own in lines]


def _class_amounts(tree: Description, node: int, proportion: bool) -> str:
    """Each class's weight or share. Of many classes, only the largest, by name."""
    decimals = tree.wording.decimals
    outputs = []
    total = tree.view.weighted_n_node_samples.item(node)

    def amount(share: float) -> str:
        if proportion:
            return repr(round(share, decimals))
        weight = share * total
        is_integer = weight < 1e15 and abs(weight - round(weight)) <= 1e-9 * weight
        return str(round(weight)) if is_integer else number_text(weight, decimals)

    for shares, names in zip(tree.shares(node), tree.class_names, strict=True):
        if len(shares) <= _MOST_CLASSES_LISTED:
            outputs.append(f"[{', '.join(map(amount, shares))}]")
            continue
        held = [number for number, share in enumerate(shares) if share]
        held.sort(key=lambda number: -round(shares[number], 12))  # Ties stay in the classes' order.
        parts = [f"{names[i]}: {amount(shares[i])}" for i in held[:_LARGEST_CLASSES_NAMED]]
        parts[-1] += ", …" * (len(held) > len(parts))
        outputs.append("{" + ", ".join(part.replace(" ", _GLUE) for part in parts) + "}")
    return "; ".join(outputs)


def box_lines(tree: Description, node: Node, contents: Contents) -> list[str]:
    view = tree.view
    number = node.id
    is_labelled = contents.label == "all" or (contents.label == "root" and number == 0)
    lines = [f"{'node ' * is_labelled}#{number}"] if contents.node_ids else []
    if node.question:
        lines.append(node.question.text(show_missing=False))
    facts = {}
    count = view.n_node_samples.item(number)
    if contents.impurity:
        facts[tree.criterion] = number_text(view.impurity.item(number), tree.wording.decimals)
    share = count / view.n_node_samples.item(0)
    facts["samples"] = f"{number_text(100 * share, 1)}%" if contents.proportion else str(count)
    if not tree.model.classes:
        facts["value"] = tree.prediction_text(number)
    else:
        facts["value"] = _class_amounts(tree, number, contents.proportion)
        if tree.wording.class_names is not False:
            facts["class"] = tree.prediction_text(number)
    lines += [f"{name} = {text}" if is_labelled else text for name, text in facts.items()]
    lines += [f"({folded_text(node)})"] * node.is_folded
    return [part.replace(_GLUE, " ") for line in lines for part in _wrapped(line)]


def branch_label(tree: Description, node: Node) -> str:
    """Of the branch that leads to `node`."""
    return f"{node.answer}{' or missing' * tree.marks_missing(node)}"
