"""Turn users' names into labels that Matplotlib shows as plain text."""

from collections.abc import Sequence
from typing import Any

from fasttree.data.schema import Schema
from fasttree.display.formatting import name_feature
from fasttree.display.strings import printable, shorten
from fasttree.validation import refuse

# Dollar signs in a name would otherwise be typeset as mathematics, or fail to be.
PLAIN_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
_LINE_LENGTH = 30


def name_features(schema: Schema, names: Sequence[Any] | None) -> list[Any]:
    """Check the user's `feature_names`, or take the fitted ones if there are none."""
    if names is None:
        return [name_feature(schema, feature) for feature in range(schema.n_features)]
    if isinstance(names, str) or len(names) != schema.n_features:
        refuse("feature_names", names, f"a name for each of the {schema.n_features} features")
    return list(names)


def short_label(name: object, max_length: int = 36) -> str:
    """Return a name on one short line."""
    return shorten(printable(name), max_length)


def axis_label(name: object) -> str:
    """Return a name on up to two lines, each narrow enough for a panel."""
    text = short_label(name, 2 * _LINE_LENGTH)
    if len(text) <= _LINE_LENGTH:
        return text
    # Break at the last space that lets both lines fit, or else in the middle.
    space = text.rfind(" ", len(text) - _LINE_LENGTH - 1, _LINE_LENGTH + 1)
    cut = space + 1 if space > 0 else (len(text) + 1) // 2
    return f"{text[:cut].rstrip()}\n{text[cut:]}"
