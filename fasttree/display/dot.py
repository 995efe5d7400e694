"""Write a tree in Graphviz's DOT language."""

import html
from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from fasttree.display import colours
from fasttree.display.boxes import BoxContents, box_lines, branch_label
from fasttree.display.description import Description
from fasttree.display.strings import printable


class DotStyle(NamedTuple):
    """How the graph looks, as in scikit-learn's arguments. `palette` is `fill_colors`, checked."""

    filled: bool = False
    leaves_parallel: bool = False
    rotate: bool = False
    rounded: bool = False
    special_characters: bool = False
    fontname: str = "helvetica"
    palette: list[str] | None = None


def _quote(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _label(lines: list[str], html_like: bool) -> str:
    # Graphviz interprets entities and backslash codes in both kinds of label.
    if html_like:
        # Graphviz would take a closing bracket for the end of a CDATA section.
        text = "<br/>".join(map(html.escape, lines)).replace("]", "&#93;")
        return "<" + text.replace("\\", "\\\\") + ">"
    return _quote("\n".join(lines).replace("&", "&amp;")).replace("\n", "\\n")


def _style_attribute(style: DotStyle, dashed: bool = False) -> str:
    flags = {"filled": style.filled, "rounded": style.rounded, "dashed": dashed}
    names = [name for name, is_set in flags.items() if is_set]
    return f', style="{", ".join(names)}"' if names else ""


def _header(style: DotStyle) -> list[str]:
    font = _quote(printable(style.fontname))
    lines = [
        "digraph Tree {",
        f"node [shape=box{_style_attribute(style)}, fontname={font}] ;",
        f"edge [fontname={font}, fontsize=11] ;",
        "graph [ordering=out] ;",
    ]
    if style.leaves_parallel:
        lines.append("graph [ranksep=equally, splines=polyline] ;")
    if style.rotate:
        lines.append("rankdir=LR ;")
    return lines


def dot_text(
    tree: Description,
    max_depth: int | None,
    highlighted: Collection[int],
    contents: BoxContents,
    style: DotStyle,
) -> str:
    """Write the nodes down to `max_depth`, and the `highlighted` ones at any depth."""
    lines = _header(style)
    nodes = tree.shown_nodes(max_depth, highlighted)
    fills = tree.fill_colours(nodes, style.palette) if style.filled else [""] * len(nodes)
    ids_by_rank = defaultdict(list)  # All terminal nodes share the rank -1.
    for node, fill in zip(nodes, fills, strict=True):
        highlight = f', color="{colours.HIGHLIGHT}", penwidth=3' if node.id in highlighted else ""
        label = _label(box_lines(tree, node, contents), style.special_characters)
        attributes = f"label={label}{highlight}"
        if fill:
            attributes += f', fillcolor="{fill}", fontcolor="{colours.text_colour(fill)}"'
        if node.is_folded:
            attributes += _style_attribute(style, dashed=True)
        lines.append(f"{node.id} [{attributes}] ;")
        if node.depth:
            answer = branch_label(tree, node)
            lines.append(f'{node.parent} -> {node.id} [label=" {answer} "{highlight}] ;')
        ids_by_rank[-1 if node.is_terminal else node.depth].append(str(node.id))
    if style.leaves_parallel:
        lines += [f"{{rank=same ; {'; '.join(ids)}}} ;" for ids in ids_by_rank.values()]
    return "\n".join([*lines, "}"])
