"""Categorical features as scikit-learn has them from 1.10, in its private layout.

Its estimator gives each level a code, which is the level's position among the sorted ones. Unseen
levels are read as missing. A node holds a bit for each code that goes left, or the seed of a hash.
"""

from typing import Any, NamedTuple

import numpy as np
import sklearn
from sklearn.tree._tree import NODE_DTYPE, Tree

from fasttree.data.levels import LevelColumn, Levels, kind_of
from fasttree.data.numeric import is_missing
from fasttree.data.schema import Schema
from fasttree.model.model import Model
from fasttree.model.packing import has_level_set, take_tree
from fasttree.model.thresholds import GuardedThresholds
from fasttree_kernels.records import (
    CATEGORICAL,
    FEATURE_MASK,
    MAX_LEVEL_BINS,
    MISSING_RIGHT,
    Trees,
)
from fasttree_kernels.reference.level_sets import levels_go_right

HAS_CATEGORIES = "split_kind" in NODE_DTYPE.names
_SPLIT_NUMERIC = 0  # Values of `split_kind`.
_SPLIT_BITSET = 1
_SPLIT_HASH = 2

_NOT_CATEGORICAL = -1  # A numeric feature's count of categories.
_BITSET_LEVELS = 256
_MAX_SIDES_AT_ONCE = 1 << 22


class Coding(NamedTuple):
    """scikit-learn's codes for one feature.

    Attributes
    ----------
    categories : ndarray of shape (n_codes,)
        The level of each code.
    numbers : ndarray of shape (n_codes,)
        The model's number for each of those levels.
    """

    categories: np.ndarray
    numbers: np.ndarray


# A column that no tree splits ships none of its levels, like one that held only missing values.
_UNUSED = Coding(np.array([np.nan]), np.empty(0, np.intp))


# ---- To scikit-learn


class GuardedTree(Tree):
    """A tree with categorical splits, whose thresholds raise as those of our own `tree_` do.

    scikit-learn gives such a split the threshold -inf, which shap and skl2onnx take at its word.
    A pickle or a deep copy is a plain `Tree`, so that it opens without fasttree.
    """

    @property
    def threshold(self) -> GuardedThresholds:
        is_by_level = self.split_kind == _SPLIT_BITSET
        return GuardedThresholds(np.where(is_by_level, np.nan, super().threshold))


def _refusal(schema: Schema, feature: int, problem: str, remedy: str) -> ValueError:
    return ValueError(
        f"Column {schema.label(feature)!r} {problem}. {remedy}, or export to treelite, ONNX or SQL."
    )


def _sides(trees: Trees, splits: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """(n_splits, n_numbers) True where a level goes right. The splits are NODE of one feature."""
    if not has_level_set(splits).any():  # Its levels are ordered.
        return numbers > splits["value"][:, None]
    pairs = splits.repeat(len(numbers)), np.tile(numbers, len(splits))
    return levels_go_right(trees.level_sets, *pairs).reshape(len(splits), len(numbers))


def _positions_of_splits(nodes: np.ndarray, feature: int) -> np.ndarray:
    return np.flatnonzero((nodes["link"] > 0) & (nodes["feature"] & FEATURE_MASK == feature))


def _parts_unseen_from_missing(model: Model, feature: int, levels: Levels) -> bool:
    for number in range(model.n_trees if levels.pooled else 0):
        tree = take_tree(model.trees, number)
        splits = tree.nodes[_positions_of_splits(tree.nodes, feature)]
        pool_goes_right = _sides(tree, splits, np.array([len(levels.names)]))[:, 0]
        if (pool_goes_right != (splits["feature"] & MISSING_RIGHT != 0)).any():
            return True
    return False


def _coding(model: Model, feature: int, levels: Levels) -> Coding:
    schema = model.schema
    if len(levels.names) > _BITSET_LEVELS:
        problem = f"has {len(levels.names):,} categories, and scikit-learn's splits hold 256"
        raise _refusal(schema, feature, problem, "Group its categories and fit again")
    if _parts_unseen_from_missing(model, feature, levels):
        problem = "has rare categories that go apart from missing values, unlike in scikit-learn"
        raise _refusal(schema, feature, problem, "Give its missing values a category and fit again")
    if not levels.names:
        return _UNUSED
    types = set(map(type, levels.names))
    is_text = all(issubclass(each, str) for each in types)
    if not (is_text or types <= {bool, int, float}):
        problem = "has categories that are neither all text nor all numbers, as scikit-learn needs"
        raise _refusal(schema, feature, problem, "Convert it to text and fit again")
    names = np.array(levels.names, object if is_text else None)
    order = names.argsort()
    return Coding(names[order], order)


def choose_codings(model: Model) -> dict[int, Coding]:
    """The codes of each feature that has levels, or none if the result is to take numbers.

    It takes numbers if the model has no categorical split, unless the table does as well.
    """
    schema = model.schema
    types = schema.column_types
    nodes = model.trees.nodes
    by_level = nodes["feature"][has_level_set(nodes)] & FEATURE_MASK
    has_ordered = any(each.kind not in ("numbers", "categories") for each in types.values())
    if not len(by_level) and (has_ordered or not HAS_CATEGORIES):
        return {}
    if not HAS_CATEGORIES:
        raise ValueError(
            f"This model splits column {schema.label(int(by_level[0]))!r} into sets of categories, "
            f"which needs scikit-learn 1.10, not {sklearn.__version__}. Upgrade it, fit on an "
            "ordered or one-hot form of the column, or export to treelite, ONNX or SQL."
        )
    used = set(model.split_features()) if types else set()
    codings = {}
    for feature, column_type in sorted(types.items()):
        if isinstance(column_type, Levels):
            codings[feature] = _coding(model, feature, column_type) if feature in used else _UNUSED
        elif column_type.kind != "numbers":
            problem = f"holds {column_type.kind}, which scikit-learn cannot take beside categories"
            raise _refusal(schema, feature, problem, "Convert it to numbers and fit again")
    return codings


def count_categories(codings: dict[int, Coding], n_features: int) -> np.ndarray:
    counts = np.full(n_features, _NOT_CATEGORICAL, np.intp)
    counts[list(codings)] = [len(coding.numbers) for coding in codings.values()]
    return counts


def write_level_sets(
    their_nodes: np.ndarray, tree: Trees, node_ids: np.ndarray, codings: dict[int, Coding]
) -> None:
    """Turn the splits on coded features into bit sets, in place. `node_ids` is by position."""
    for feature, coding in codings.items():
        positions = _positions_of_splits(tree.nodes, feature)
        goes_left = np.zeros((len(positions), _BITSET_LEVELS), bool)
        goes_left[:, : len(coding.numbers)] = ~_sides(tree, tree.nodes[positions], coding.numbers)
        ids = node_ids[positions]
        words = np.packbits(goes_left, axis=1, bitorder="little").view("<u4")
        their_nodes["left_cat_bitset"][ids] = words
        their_nodes["split_kind"][ids] = _SPLIT_BITSET
        their_nodes["threshold"][ids] = -np.inf


def declare_categories(theirs: Any, codings: dict[int, Coding]) -> None:
    """Mark the coded features. A forest's tree needs no more, since the forest encodes its rows."""
    counts = count_categories(codings, theirs.n_features_in_)
    theirs.is_categorical_ = counts != _NOT_CATEGORICAL if codings else None
    theirs.categorical_features = theirs.is_categorical_
    theirs._categorical_counts = counts if codings else None
    theirs._categorical_encoder = None
    theirs._preprocessor = None


def add_encoder(theirs: Any, codings: dict[int, Coding]) -> None:
    """Let scikit-learn build its encoder on a row of zeros, and give that the real levels."""
    import pyarrow as pa  # It is slow to import.

    row = np.zeros((1, theirs.n_features_in_))
    names = getattr(theirs, "feature_names_in_", None)
    theirs._preprocess_X(row if names is None else pa.table([*row.T], [*names]), reset=True)
    theirs._categorical_encoder.categories_ = [each.categories.copy() for each in codings.values()]
    theirs._categorical_counts = count_categories(codings, theirs.n_features_in_)


# ---- From scikit-learn


def _as_levels(categories: np.ndarray, label: Any) -> Levels:
    values = list(categories)
    if isinstance(values[-1], float | np.floating) and np.isnan(values[-1]):
        values.pop()  # It has no code.
    for value in values:
        if is_missing(value):
            raise ValueError(
                f"scikit-learn took {value!r} in column {label!r} for a category, and fasttree "
                "reads it as missing. Replace it with NaN and fit again."
            )
        if kind_of(value) not in ("text", "numbers"):
            raise ValueError(
                f"The categories of column {label!r} are {kind_of(value)}. Convert them to text "
                "and fit again."
            )
    if len(values) > MAX_LEVEL_BINS:
        raise ValueError(
            f"Column {label!r} has {len(values):,} categories, and fasttree's splits hold "
            f"{MAX_LEVEL_BINS:,}."
        )
    return Levels(LevelColumn(np.empty(0, int), values).levels_in_order())


def read_levels(theirs: Any, names: tuple[str, ...] | None) -> dict[int, Any]:
    """The `Levels` of each categorical feature. Their numbers are scikit-learn's codes."""
    if getattr(theirs, "is_categorical_", None) is None:
        return {}
    if theirs._categorical_encoder is None:
        raise ValueError(
            "This tree has categorical features, whose categories only its forest knows. Convert "
            "the forest, and index the result."
        )
    features = np.flatnonzero(theirs.is_categorical_).tolist()
    return {
        feature: _as_levels(categories, names[feature] if names else feature)
        for feature, categories in zip(
            features, theirs._categorical_encoder.categories_, strict=True
        )
    }


def _hash_goes_left(seeds: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """(n_seeds, n_codes) the last bit of the lowbias32 hash, which scikit-learn's nodes use."""
    mixed = seeds[:, None] ^ codes.astype(np.uint32)
    mixed = (mixed ^ (mixed >> 16)) * np.uint32(0x7FEB352D)
    mixed = (mixed ^ (mixed >> 15)) * np.uint32(0x846CA68B)
    return (mixed ^ (mixed >> 16)) & 1 == 1


def _words_of_sets(their_splits: np.ndarray, n_levels: int) -> np.ndarray:
    """(n_splits, n_words) our bit sets for scikit-learn's splits on one feature."""
    bitsets = np.ascontiguousarray(their_splits["left_cat_bitset"], "<u4")
    bits = np.unpackbits(bitsets.view(np.uint8), axis=1, count=n_levels, bitorder="little")
    goes_left = bits.view(bool)
    is_hashed = their_splits["split_kind"] == _SPLIT_HASH
    goes_left[is_hashed] = _hash_goes_left(bitsets[is_hashed, 0], np.arange(n_levels))
    goes_right = np.pad(~goes_left, ((0, 0), (0, -n_levels % 64)))
    return np.packbits(goes_right, axis=1, bitorder="little").view("<i8")


def read_level_sets(
    tree: Tree, nodes: np.ndarray, node_ids: np.ndarray, schema: Schema
) -> np.ndarray:
    """Make the splits on levels among `nodes` categorical, in place, and return their sets."""
    if not HAS_CATEGORIES:
        return np.empty(0, np.int64)
    n_levels = np.zeros(schema.n_features, np.intp)
    for feature, levels in schema.unordered().items():
        n_levels[feature] = levels.n_bins
    splits = np.flatnonzero(nodes["link"] > 0)
    kinds = tree.split_kind[node_ids[splits]]
    counts = n_levels[tree.feature[node_ids[splits]]]
    fits_bitset = (kinds == _SPLIT_BITSET) & (counts <= _BITSET_LEVELS)
    if not np.where(
        counts > 0, fits_bitset | (kinds == _SPLIT_HASH), kinds == _SPLIT_NUMERIC
    ).all():
        raise ValueError(
            "A tree_ of this model has splits that do not match the model's categorical features."
        )

    positions = splits[counts > 0]
    counts = counts[counts > 0]
    their_splits = tree.__getstate__()["nodes"][node_ids[positions]]
    n_words = -(-counts // 64)
    first_words = n_words.cumsum() - n_words
    level_sets = np.empty(n_words.sum(), np.int64)
    for count in np.unique(counts).tolist():
        alike = np.flatnonzero(counts == count)
        for part in np.array_split(alike, len(alike) * count // _MAX_SIDES_AT_ONCE + 1):
            words = _words_of_sets(their_splits[part], count)
            level_sets[first_words[part, None] + np.arange(words.shape[1])] = words
    nodes["value"][positions] = first_words
    nodes["feature"][positions] |= CATEGORICAL
    return level_sets
