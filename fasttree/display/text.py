"""A tree as indented lines, laid out as scikit-learn's `export_text`."""

from collections.abc import Callable

from fasttree.display.description import Description, Node
from fasttree.display.words import number_text


def _lines(tree: Description, depth: int | None, spacing: int, end: Callable[[Node], str]) -> str:
    """`end` words the nodes that have no children shown."""
    gap = "|" + " " * spacing
    dash = "|" + "-" * spacing
    lines = []
    for node in tree.walk(depth):
        if node.depth:
            lines.append(f"{gap * (node.depth - 1)}{dash} {tree.branch_text(node)}\n")
        if node.question is None or node.is_folded:
            lines.append(f"{gap * node.depth}{dash} {end(node)}\n")
    return "".join(lines)


def scikit_learn_text(
    tree: Description, max_depth: int | None, spacing: int, show_weights: bool
) -> str:
    """Here `max_depth` is that of the last nodes whose questions are shown."""
    view = tree.view
    decimals = tree.wording.decimals
    depths = view.compute_node_depths()

    def weights_text(node: int) -> str:
        total = view.weighted_n_node_samples.item(node)
        return " ".join(
            f"[{', '.join(number_text(share * total, decimals, True) for share in shares)}]"
            for shares in tree.shares(node)
        )

    def end(node: Node) -> str:
        if node.is_folded:
            height = depths[node.id : node.id + 2 * node.n_leaves - 1].max() - node.depth
            return f"truncated branch of depth {height}"
        if not tree.model.classes:
            return f"value: [{', '.join(tree.prediction_texts(node.id))}]"
        weights = f"weights: {weights_text(node.id)} " if show_weights else ""
        return f"{weights}class: {tree.prediction_text(node.id)}"

    return _lines(tree, None if max_depth is None else max_depth + 1, spacing, end)


def text_with_sizes(tree: Description, max_depth: int | None) -> str:
    """Each leaf and folded node with its prediction and size."""
    kind = "class" if tree.model.classes else "value"

    def end(node: Node) -> str:
        return f"{kind}: {tree.outcome_text(node.id)}, {tree.size_text(node)}"

    return _lines(tree, max_depth, 3, end)
