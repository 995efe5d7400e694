"""A tree as HTML with folding nodes: a fragment for notebooks, or a self-contained page."""

import base64
import hashlib
from collections.abc import Collection

from fasttree.display import colours
from fasttree.display.description import Description, Node, depth_within
from fasttree.display.scales import Wording
from fasttree.display.tables import NO_MATH, as_html
from fasttree.display.words import counted, number_text

IN_NOTEBOOKS = Wording(most_levels=8, longest_name=80)
_MOST_NODES_IN_NOTEBOOKS = 255
_MOST_NODES_IN_PAGES = 50_000
_MOST_NODES_OPEN = 31
_MOST_DEPTH = 400  # Browsers flatten elements that are nested more than 512 deep.
_MOST_CLASSES_IN_BAR = 5

# Every rule is under the one class, and text takes the colour of the page around it.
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


def _bar(shares: list[float], palette: list[str]) -> str:
    """The largest classes side by side, and the rest in grey."""
    stops = []
    reached = 0.0
    for own in sorted(range(len(shares)), key=lambda i: -shares[i])[:_MOST_CLASSES_IN_BAR]:
        if shares[own]:
            reached += shares[own]
            stops.append(f"{palette[own]} 0 {reached:.0%}")
    gradient = f"linear-gradient(90deg,{','.join(stops)},#8884 0)"
    return f'<span class="ft-bar" style="background:{gradient}"></span>'


def _row(tree: Description, node: Node, fill: str, palette: list[str]) -> str:
    bar = _bar(tree.shares(node.id)[0], palette) if palette else ""
    return (
        f"<b>{as_html(tree.branch_text(node))}</b> "
        f'<span class="ft-says" style="background:{fill};color:{colours.ink(fill)}">'
        f"{as_html(tree.outcome_text(node.id))}</span> "
        f"{bar}<small>{tree.size_text(node)}</small>"
    )


def _fragment(tree: Description, title: str, max_depth: int, path: Collection[int]) -> str:
    view = tree.view
    nodes = tree.walk(min(max_depth, _MOST_DEPTH), set(sorted(path)[:_MOST_DEPTH]))
    open_depth = depth_within(view, _MOST_NODES_OPEN)
    palette = colours.class_colours(view.max_n_classes) if len(tree.model.classes) == 1 else []
    size = f"{counted(view.n_leaves, 'leaf', 'leaves')}, depth {view.max_depth}"
    if any(node.is_folded for node in nodes):
        size += f", shown to depth {min(max_depth, _MOST_DEPTH)}"
    parts = [
        f'<div class="fasttree-tree {NO_MATH}">{_STYLE}',
        f'<div class="ft-title"><b>{as_html(title)}</b> &middot; {size}</div>',
    ]
    n_open = 0
    for node, fill in zip(nodes, tree.fills(nodes), strict=True):
        impurity = number_text(view.impurity.item(node.id))
        marks = f'class="ft-row{" ft-path" * (node.id in path)}"'
        marks += f' title="node {node.id}, {tree.criterion} = {impurity}"'
        row = _row(tree, node, fill, palette)
        closing = "</details>" * (n_open - node.depth)
        n_open = node.depth
        if node.question is None or node.is_folded:
            parts.append(f'{closing}<div class="ft-node"><div {marks}>{row}</div></div>')
        else:
            state = " open" * (node.depth < open_depth or node.id in path)
            parts.append(f'{closing}<details class="ft-node"{state}><summary {marks}>{row}')
            parts.append("</summary>")
            n_open += 1
    return "\n".join([*parts, "</details>" * n_open + "</div>"])


def notebook_html(tree: Description, title: str) -> str:
    """The top of the tree, with no script, no ids and no style that reaches beyond it."""
    depth = depth_within(tree.view, _MOST_NODES_IN_NOTEBOOKS)
    return _fragment(tree, " ".join(title.split()), depth, ())


def page_html(
    tree: Description, title: str, max_depth: int | str | None, path: Collection[int]
) -> str:
    """A whole page. With a `max_depth` of "auto" it holds as much as a browser shows with ease."""
    if isinstance(max_depth, str):
        max_depth = depth_within(tree.view, _MOST_NODES_IN_PAGES)
    fragment = _fragment(tree, title, _MOST_DEPTH if max_depth is None else max_depth, path)
    digest = base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()
    return _PAGE.format(title=as_html(title), tree=fragment, script=_SCRIPT, digest=digest)
