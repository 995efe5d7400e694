"""Hand text to the caller, a file or a stream."""

import os
from typing import Any

from fasttree.storage.atomic import replacing


def deliver(text: str, target: Any) -> str | None:
    """Return `text` if `target` is None, or else write it to that path or open file."""
    if target is None:
        return text
    if isinstance(target, str | os.PathLike):
        with replacing(target) as temporary:
            temporary.write_text(text, encoding="utf-8")
    else:
        target.write(text)
    return None
