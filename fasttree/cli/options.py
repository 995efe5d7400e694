"""What the user can choose. This imports nothing slow, so that --help is quick."""

from dataclasses import dataclass
from enum import StrEnum


class Task(StrEnum):
    CLASSIFICATION = "classification"
    REGRESSION = "regression"


class DecimalMark(StrEnum):
    POINT = "point"
    COMMA = "comma"


@dataclass(frozen=True)
class Reading:
    """How to read a file, where it does not speak for itself."""

    drop: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    decimal: DecimalMark | None = None
    date_format: str | None = None
    encoding: str = "utf-8"
