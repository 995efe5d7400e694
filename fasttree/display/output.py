"""Write text to a path or an open file, or return it."""

import os
from typing import TextIO

from fasttree.storage.atomic import replacing


def write_or_return(text: str, target: str | os.PathLike[str] | TextIO | None) -> str | None:
    """Return `text` if `target` is None, or else write it to that path or open file."""
    if target is None:
        return text
    if isinstance(target, str | os.PathLike):
        with replacing(target) as temporary:
            temporary.write_text(text, encoding="utf-8")
    else:
        target.write(text)
    return None
