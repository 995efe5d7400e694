"""Write a tree as indented lines, laid out as by scikit-learn's `export_text`."""

from collections.abc import Callable

from fasttree.display.description import Description, ShownNode
from fasttree.display.strings import number_text


def _indented_text(
    tree: Description,
    max_depth: int | None,
    spacing: int,
    terminal_text: Callable[[ShownNode], str],
) -> str:
    """Write each branch, and the `terminal_text` of each leaf and folded node."""
    indent = "|" + " " * spacing
    dash = "|" + "-" * spacing
    lines = []
    for node in tree.shown_nodes(max_depth):
        if node.depth:
            lines.append(f"{indent * (node.depth - 1)}{dash} {tree.branch_text(node)}\n")
        if node.is_terminal:
            lines.append(f"{indent * node.depth}{dash} {terminal_text(node)}\n")
    return "".join(lines)


def scikit_learn_text(
    tree: Description, max_depth: int | None, spacing: int, show_weights: bool
) -> str:
    """Write the text of `export_text`. `max_depth` is that of the last splits that are shown."""
    view = tree.view
    decimals = tree.options.decimals
    depths = view.compute_node_depths()

    def weights_text(node: int) -> str:
        total = view.weighted_n_node_samples.item(node)
        return " ".join(
            f"[{', '.join(number_text(share * total, decimals, padded=True) for share in shares)}]"
            for shares in tree.shares(node)
        )

    def terminal_text(node: ShownNode) -> str:
        if node.is_folded:
            n_subtree_nodes = 2 * node.n_leaves - 1
            height = depths[node.id : node.id + n_subtree_nodes].max() - node.depth
            return f"truncated branch of depth {height}"
        if not tree.model.classes:
            return f"value: [{', '.join(tree.prediction_texts(node.id))}]"
        weights = f"weights: {weights_text(node.id)} " if show_weights else ""
        return f"{weights}class: {tree.prediction_text(node.id)}"

    fold_depth = None if max_depth is None else max_depth + 1
    return _indented_text(tree, fold_depth, spacing, terminal_text)


def text_with_sizes(tree: Description, max_depth: int | None) -> str:
    """Write the text of `fasttree show`, with the prediction and size of each terminal node."""
    kind = "class" if tree.model.classes else "value"

    def terminal_text(node: ShownNode) -> str:
        return f"{kind}: {tree.prediction_with_share(node.id)}, {tree.size_text(node)}"

    return _indented_text(tree, max_depth, 3, terminal_text)
