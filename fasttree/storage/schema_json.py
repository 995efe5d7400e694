"""A schema as plain values or as JSON, and back with every field checked."""

from typing import Any

from fasttree.data.cell_format import DECIMAL_MARKS, FORMAT_KINDS, FORMAT_ZONES, CellFormat
from fasttree.data.column_types import ColumnType, Numbers
from fasttree.data.levels import LevelCounts, Levels
from fasttree.data.schema import Schema
from fasttree.data.times import TIME_KINDS, Times
from fasttree.storage.container import require
from fasttree.storage.values_json import from_json, to_json
from fasttree_kernels.records import FEATURE_MASK, MAX_LEVEL_BINS, MAX_ROWS


def field(record: dict[str, Any], name: str, *kinds: type) -> Any:
    """An entry that has exactly one of these types."""
    require(type(record[name]) in kinds, f"{name} has the wrong type")
    return record[name]


def integer_field(record: dict[str, Any], name: str, minimum: int, maximum: int) -> int:
    require(minimum <= field(record, name, int) <= maximum, f"{name} is out of range")
    return record[name]


def _describe_column_type(column_type: ColumnType) -> dict[str, Any]:
    if isinstance(column_type, Levels):
        named, rare, largest_rare = column_type.counts
        counts = {"named": list(named), "rare": rare, "largest_rare": largest_rare}
        return {
            # A kind and not a field, which a reader that knows no pool would pass over.
            "kind": "pooled levels" if column_type.pooled else "levels",
            "names": list(column_type.names),
            "ordered": bool(column_type.ordered),
            "n_rare": int(column_type.n_rare),
            "rare_kinds": sorted(column_type.rare_kinds),
        } | ({"counts": counts} if rare else {})
    if isinstance(column_type, Times):
        origin = int(column_type.origin)
        return {
            "kind": column_type.kind,
            "unit": column_type.unit,
            "origin": origin,
            "zone": column_type.zone,
        }
    return {"kind": "numbers", "untyped": column_type.untyped}


def _restore_counts(record: dict[str, Any]) -> LevelCounts:
    if "counts" not in record:
        return LevelCounts()
    counts = field(record, "counts", dict)
    named = tuple(field(counts, "named", list))
    require(len(named) == len(record["names"]), "the counts do not match the levels")
    require(all(type(n) is int and 0 < n <= MAX_ROWS for n in named), "a count is out of range")
    rare = integer_field(counts, "rare", 1, MAX_ROWS)
    return LevelCounts(named, rare, integer_field(counts, "largest_rare", 1, rare))


def _restore_column_type(record: dict[str, Any]) -> ColumnType:
    if record["kind"] == "numbers":
        return Numbers(field(record, "untyped", bool))
    if (pooled := record["kind"] == "pooled levels") or record["kind"] == "levels":
        names = tuple(field(record, "names", list))
        ordered = field(record, "ordered", bool)
        require(ordered or len(names) + pooled <= MAX_LEVEL_BINS, "a column has too many levels")
        require(len(set(names)) == len(names), "a column has a level twice")
        kinds = frozenset(map(str, field(record, "rare_kinds", list)))
        n_rare = integer_field(record, "n_rare", 0, 2**63)
        has_levels = bool(names or (n_rare and kinds))
        require(not pooled or (has_levels and not ordered), "a column's levels cannot be pooled")
        return Levels(names, ordered, n_rare, kinds, pooled, _restore_counts(record))
    is_known = record["kind"] in TIME_KINDS and record["unit"] in ("D", "s", "ms", "us", "ns")
    require(is_known, "a column has an unknown kind or unit")
    origin = integer_field(record, "origin", -(2**63), 2**63 - 1)
    return Times(record["kind"], record["unit"], origin, field(record, "zone", str, type(None)))


def _describe_formats(formats: dict[int, CellFormat]) -> list[dict[str, Any]]:
    """Each format once, with its features: the columns of a wide file nearly all share one."""
    features_of: dict[CellFormat, list[int]] = {}
    for feature, cell_format in sorted(formats.items()):
        features_of.setdefault(cell_format, []).append(int(feature))
    return [
        vars(cell_format) | {"missing": list(cell_format.missing), "features": features}
        for cell_format, features in features_of.items()
    ]


def _restore_formats(records: list[Any], n_features: int) -> dict[int, CellFormat]:
    formats: dict[int, CellFormat] = {}
    for record in records:
        kind = record["kind"]
        spelling = field(record, "spelling", str, type(None))
        missing = tuple(field(record, "missing", list))
        features = field(record, "features", list)
        is_known = kind in FORMAT_KINDS and record["zone"] in FORMAT_ZONES
        require(is_known, "a column's text has an unknown kind or zone")
        require(
            kind != "numbers" or spelling in (None, *DECIMAL_MARKS), "a decimal mark is unknown"
        )
        require(all(type(text) is str for text in missing), "a missing marker is no text")
        are_valid = all(type(f) is int and 0 <= f < n_features for f in features)
        require(are_valid, "a format's feature is out of range")
        unit = field(record, "unit", str)
        trimmed = field(record, "trimmed", bool)
        is_fine = "nanoseconds" in record and field(record, "nanoseconds", bool)
        cell_format = CellFormat(kind, spelling, unit, missing, trimmed, record["zone"], is_fine)
        formats |= dict.fromkeys(features, cell_format)
    return formats


def describe_schema(schema: Schema) -> dict[str, Any]:
    """Dicts and lists, around labels and levels that stay as they are."""
    formats = _describe_formats(schema.cell_formats)
    optional: dict[str, Any] = {"cell_formats": formats} if formats else {}
    if schema.first_index is not None:
        optional["first_index"] = schema.first_index
    if schema.target_names:
        optional["target_names"] = list(schema.target_names)
    return {
        "n_features": int(schema.n_features),
        "labels": None if schema.labels is None else list(schema.labels),
        "columns": [
            {"feature": int(feature), **_describe_column_type(column_type)}
            for feature, column_type in sorted(schema.column_types.items())
        ],
    } | optional


def restore_schema(record: dict[str, Any]) -> Schema:
    n_features = integer_field(record, "n_features", 1, FEATURE_MASK + 1)
    labels = field(record, "labels", list, type(None))
    if labels is not None:
        require(len(labels) == n_features, "the labels do not match the number of features")
        require(len({isinstance(label, str) for label in labels}) == 1, "only some labels are text")
    column_types = {}
    feature = -1
    for column in field(record, "columns", list):
        feature = integer_field(column, "feature", feature + 1, n_features - 1)
        column_types[feature] = _restore_column_type(column)
    formats = _restore_formats(record.get("cell_formats", []), n_features)
    first_index = integer_field(record, "first_index", 0, 1) if "first_index" in record else None
    labels = None if labels is None else tuple(labels)
    target_names = tuple(field(record, "target_names", list)) if "target_names" in record else ()
    are_valid = all(type(name) is str and name not in (labels or ()) for name in target_names)
    require(are_valid, "a target's name is no text, or is a feature's")
    return Schema(n_features, labels, column_types, formats, first_index, target_names)


def schema_to_json(schema: Schema) -> dict[str, Any]:
    """What `json.dumps` takes. A level of a type that files cannot hold raises ValueError."""
    record = describe_schema(schema)
    for number, column in enumerate(record["columns"]):
        try:
            record["columns"][number] = to_json(column)
        except ValueError as error:
            raise ValueError(
                f"Cannot save the categories of column {schema.label(column['feature'])!r}: "
                f"{error}. Fit on them as text or numbers, or use pickle."
            ) from None
    return record | {"labels": to_json(record["labels"])}


def schema_from_json(content: dict[str, Any]) -> Schema:
    return restore_schema(from_json(content))
