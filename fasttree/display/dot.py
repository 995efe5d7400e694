"""A tree in Graphviz's DOT language."""

import html
from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from fasttree.display import colours
from fasttree.display.boxes import Contents, box_lines, branch_label
from fasttree.display.description import Description
from fasttree.display.words import printable


class Look(NamedTuple):
    """As in scikit-learn's arguments of these names."""

    filled: bool = False
    leaves_parallel: bool = False
    rotate: bool = False
    rounded: bool = False
    special_characters: bool = False
    fontname: str = "helvetica"


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _label(lines: list[str], as_markup: bool) -> str:
    """Graphviz reads entities and backslash codes in both kinds of label."""
    if as_markup:
        # It takes a closing bracket in markup for the end of a CDATA section.
        text = "<br/>".join(map(html.escape, lines)).replace("]", "&#93;")
        return "<" + text.replace("\\", "\\\\") + ">"
    return _quoted("\n".join(lines).replace("&", "&amp;")).replace("\n", "\\n")


def dot_text(
    tree: Description, max_depth: int | None, path: Collection[int], contents: Contents, look: Look
) -> str:
    """`path` holds the nodes to highlight."""
    font = _quoted(printable(look.fontname))
    nodes = tree.walk(max_depth, path)
    styles = ["filled"] * bool(look.filled) + ["rounded"] * bool(look.rounded)
    style = f', style="{", ".join(styles)}"' if styles else ""
    lines = [
        "digraph Tree {",
        f"node [shape=box{style}, fontname={font}] ;",
        f"edge [fontname={font}, fontsize=11] ;",
        "graph [ordering=out] ;",
    ]
    if look.leaves_parallel:
        lines.append("graph [ranksep=equally, splines=polyline] ;")
    if look.rotate:
        lines.append("rankdir=LR ;")
    fills = tree.fills(nodes) if look.filled else [""] * len(nodes)
    ranks = defaultdict(list)
    for node, fill in zip(nodes, fills, strict=True):
        marks = f', color="{colours.HIGHLIGHT}", penwidth=3' if node.id in path else ""
        own = f"label={_label(box_lines(tree, node, contents), look.special_characters)}{marks}"
        if fill:
            own += f', fillcolor="{fill}", fontcolor="{colours.ink(fill)}"'
        if node.is_folded:
            own += f', style="{", ".join([*styles, "dashed"])}"'
        lines.append(f"{node.id} [{own}] ;")
        if node.depth:
            label = branch_label(tree, node)
            lines.append(f'{node.parent} -> {node.id} [label=" {label} "{marks}] ;')
        ranks[-1 if node.is_folded or node.question is None else node.depth].append(str(node.id))
    if look.leaves_parallel:
        lines += [f"{{rank=same ; {'; '.join(own)}}} ;" for own in ranks.values()]
    return "\n".join([*lines, "}"])
