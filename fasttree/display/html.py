"""Write a tree as HTML with folding nodes: a fragment for notebooks, or a self-contained page."""

import base64
import hashlib
from collections.abc import Collection

from fasttree.display import colours
from fasttree.display.description import Description, ShownNode, depth_within
from fasttree.display.formatting import TextOptions
from fasttree.display.result_table import NO_MATH_CLASSES, escape_html
from fasttree.display.strings import counted

NOTEBOOK_OPTIONS = TextOptions(max_levels=8, max_name_length=80)
_MAX_NOTEBOOK_NODES = 255
_MAX_PAGE_NODES = 50_000
_MAX_UNFOLDED_NODES = 31
_MAX_DEPTH = 400  # Browsers flatten elements that are nested more than 512 deep.
_MAX_CLASSES_IN_BAR = 5

# Every selector begins with the tree's class, written as &, so the rest of a notebook is left
# alone. Text takes the colour of the page around it.
_STYLE = (
    """<style>
& {font:13px/1.5 system-ui,sans-serif;overflow-x:auto;text-align:left}
& .ft-title {margin:0 0 .5em}
& .ft-node {margin:0;padding:0}
& .ft-node .ft-node {margin-left:.5em;padding-left:1em;border-left:1px solid #8886}
& .ft-row {display:flex;align-items:center;gap:.7em;padding:2px 4px;width:max-content;
border-radius:4px;list-style:none}
& .ft-row::-webkit-details-marker {display:none}
& .ft-row::before {content:"\\2022";width:.8em;opacity:.6}
& summary.ft-row {cursor:pointer}
& summary.ft-row::before {content:"\\25B8"}
& [open]>summary.ft-row::before {content:"\\25BE"}
& .ft-row:hover {background:#8882}
& .ft-row>b {font-weight:500;white-space:pre-wrap;max-width:42em;overflow-wrap:anywhere}
& .ft-row>small {font-size:12px;opacity:.75}
& .ft-says {padding:0 .5em;border-radius:4px;box-shadow:inset 0 0 0 1px #8885}
& .ft-bar {width:56px;height:8px;border-radius:2px}
& .ft-path {box-shadow:inset 0 0 0 2px RED}
</style>""".replace("&", ".fasttree-tree")
).replace("RED", colours.HIGHLIGHT)

_SCRIPT = """for (const button of document.querySelectorAll("button")) button.onclick = () => {
  for (const node of document.querySelectorAll("details")) node.open = button.id == "unfold";
};"""

_PAGE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'">
<title>{title}</title>
<style>:root {{color-scheme:light dark}} body {{margin:1.5em}}
body>.fasttree-tree {{overflow:visible}}</style>
</head>
<body>
<p><button id="unfold">Unfold all</button> <button id="fold">Fold all</button></p>
{tree}
<script>{script}</script>
</body>
</html>
"""


def _share_bar(shares: list[float], palette: list[str]) -> str:
    """Return a bar with the largest classes side by side, and the rest in grey."""
    largest = sorted(range(len(shares)), key=lambda number: -shares[number])[:_MAX_CLASSES_IN_BAR]
    stops = []
    total = 0.0
    for number in largest:
        if shares[number]:
            total += shares[number]
            stops.append(f"{palette[number]} 0 {total:.0%}")
    gradient = f"linear-gradient(90deg,{','.join(stops)},#8884 0)"
    return f'<span class="ft-bar" style="background:{gradient}"></span>'


def _node_line(tree: Description, node: ShownNode, fill: str, palette: list[str]) -> str:
    """Return a node's condition, prediction, class shares and size."""
    bar = _share_bar(tree.shares(node.id)[0], palette) if palette else ""
    return (
        f"<b>{escape_html(tree.branch_text(node))}</b> "
        f'<span class="ft-says" style="background:{fill};color:{colours.text_colour(fill)}">'
        f"{escape_html(tree.prediction_with_share(node.id))}</span> "
        f"{bar}<small>{tree.size_text(node)}</small>"
    )


def _node_attributes(tree: Description, node: int, is_highlighted: bool) -> str:
    classes = "ft-row ft-path" if is_highlighted else "ft-row"
    impurity = tree.impurity_text(node)
    return f'class="{classes}" title="node {node}, {tree.criterion} = {impurity}"'


def _fragment(tree: Description, title: str, max_depth: int, highlighted: Collection[int]) -> str:
    """Return the tree as nested <details> elements."""
    view = tree.view
    max_depth = min(max_depth, _MAX_DEPTH)
    nodes = tree.shown_nodes(max_depth, set(sorted(highlighted)[:_MAX_DEPTH]))
    unfolded_depth = depth_within(view, _MAX_UNFOLDED_NODES)
    palette = colours.class_colours(view.max_n_classes) if len(tree.model.classes) == 1 else []
    size = f"{counted(view.n_leaves, 'leaf', 'leaves')}, depth {view.max_depth}"
    if any(node.is_folded for node in nodes):
        size += f", shown to depth {max_depth}"
    parts = [
        f'<div class="fasttree-tree {NO_MATH_CLASSES}">{_STYLE}',
        f'<div class="ft-title"><b>{escape_html(title)}</b> &middot; {size}</div>',
    ]
    n_unclosed = 0  # The <details> elements that are not closed yet.
    for node, fill in zip(nodes, tree.fill_colours(nodes), strict=True):
        attributes = _node_attributes(tree, node.id, node.id in highlighted)
        line = _node_line(tree, node, fill, palette)
        closing = "</details>" * (n_unclosed - node.depth)
        n_unclosed = node.depth
        if node.is_terminal:
            parts.append(f'{closing}<div class="ft-node"><div {attributes}>{line}</div></div>')
        else:
            state = " open" if node.depth < unfolded_depth or node.id in highlighted else ""
            parts.append(f'{closing}<details class="ft-node"{state}><summary {attributes}>{line}')
            parts.append("</summary>")
            n_unclosed += 1
    parts.append("</details>" * n_unclosed + "</div>")
    return "\n".join(parts)


def notebook_html(tree: Description, title: str) -> str:
    """Return the top of the tree, with no script, no ids and no style that reaches beyond it."""
    depth = depth_within(tree.view, _MAX_NOTEBOOK_NODES)
    return _fragment(tree, " ".join(title.split()), depth, ())


def page_html(
    tree: Description, title: str, max_depth: int | str | None, highlighted: Collection[int]
) -> str:
    """Return a whole page. A `max_depth` of "auto" keeps as much as a browser shows with ease."""
    if isinstance(max_depth, str):
        max_depth = depth_within(tree.view, _MAX_PAGE_NODES)
    elif max_depth is None:
        max_depth = _MAX_DEPTH
    fragment = _fragment(tree, title, max_depth, highlighted)
    digest = base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()
    return _PAGE.format(title=escape_html(title), tree=fragment, script=_SCRIPT, digest=digest)
