"""Sparse and very wide tables: real text, generated words, one-hot columns and dense noise."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bench.data import Arrays, Generated, scaled
from bench.libraries import Skipped

SHARED_FILES = Path("/usr/share")  # Where Debian's packages put the corpora.
HASHED_COLUMNS = 2**20  # The default of `HashingVectorizer`.

_WORDS_PER_ROW = 20
_N_TOPICS = 8
_TOPICAL_SHARE = 0.3
_N_CATEGORICAL = 10


def _scaled_columns(n_columns: int, scale: float) -> int:
    """A trial keeps all columns, unless it has less than a tenth of the rows."""
    return scaled(n_columns, 10 * scale)


def _read_fortunes(folder: Path) -> Iterator[tuple[str, str]]:
    """Each saying, with its file as the class."""
    for path in sorted(folder.glob("games/fortunes/*.dat")):
        for text in path.with_suffix("").read_text("utf-8", "replace").split("\n%\n"):
            yield text, path.stem


def _read_wordnet(folder: Path) -> Iterator[tuple[str, str]]:
    """Each gloss, with the number of its lexicographer file as the class."""
    for path in sorted(folder.glob("wordnet/data.*")):
        for line in path.read_text("utf-8").splitlines():
            if not line.startswith(" "):  # The licence is indented.
                yield line.partition("|")[2], line.split()[1]


# For each corpus, its Debian package and its reader.
_CORPORA = {"fortunes": ("fortunes", _read_fortunes), "WordNet": ("wordnet-base", _read_wordnet)}


@dataclass(frozen=True)
class Text:
    """Texts of a corpus as "TF-IDF", "counts" or "hashed" words, by scikit-learn's defaults.

    With `two_classes`, the task is to tell the later half of the classes from the earlier.
    """

    corpus: str
    form: str
    n_rows: int
    two_classes: bool = False

    def __str__(self) -> str:
        task = ", 2 classes" if self.two_classes else ""
        return f"{self.n_rows:,} {self.corpus} texts, {self.form}{task}"

    def load(self, scale: float = 1) -> Arrays:
        from sklearn.feature_extraction import text

        package, read = _CORPORA[self.corpus]
        pairs = list(read(SHARED_FILES))
        if not pairs:
            raise Skipped(f"it needs Debian's package {package}")
        n_train = min(scaled(self.n_rows, scale), len(pairs) * 4 // 5)
        order = np.random.default_rng(0).permutation(len(pairs))[: n_train * 5 // 4]
        texts, labels = zip(*(pairs[number] for number in order), strict=True)
        vectorizer = {
            "TF-IDF": text.TfidfVectorizer(),
            "counts": text.CountVectorizer(dtype=np.float32),  # LightGBM takes no integers.
            "hashed": text.HashingVectorizer(n_features=_scaled_columns(HASHED_COLUMNS, scale)),
        }[self.form]
        X = vectorizer.fit_transform(texts)
        X.sort_indices()  # Or scikit-learn would sort in place, and later runs be quicker.
        y = np.unique(labels, return_inverse=True)[1]
        return Arrays(X, (y > np.median(y)).astype(int) if self.two_classes else y, n_train, True)


def _count_cells(columns: np.ndarray, n_columns: int) -> Any:
    """A float32 CSR matrix that counts each row's `columns` (n_rows, n_per_row)."""
    from scipy import sparse

    n_rows, n_per_row = columns.shape
    rows = np.arange(n_rows, dtype=np.int32).repeat(n_per_row)
    cells = (rows, columns.ravel().astype(np.int32))
    return sparse.csr_matrix((np.ones(len(rows), np.float32), cells), (n_rows, n_columns))


def _zipf_ranks(random: np.random.Generator, shape: tuple[int, int], n_ranks: int) -> np.ndarray:
    """Ranks from 0, where the chance of rank r is in proportion to 1 / (r + 1)."""
    totals = np.cumsum(1 / np.arange(1, n_ranks + 1))
    return totals.searchsorted(totals[-1] * random.random(shape))


@dataclass(frozen=True)
class Zipf:
    """Counts of 20 words a row, by Zipf's law. Some follow the ranking of the row's topic.

    The class is whether the topic is odd. With `n_words`, the other columns are empty.
    """

    n_rows: int
    n_features: int
    n_words: int | None = None

    def __str__(self) -> str:
        words = f"{self.n_words:,} Zipf words" if self.n_words else "Zipf words"
        return f"{self.n_rows:,} x {self.n_features:,}, {words}"

    def load(self, scale: float = 1) -> Arrays:
        n_train = scaled(self.n_rows, scale)
        shape = (n_train * 5 // 4, _WORDS_PER_ROW)
        n_columns = _scaled_columns(self.n_features, scale)
        n_words = _scaled_columns(self.n_words or self.n_features, scale)
        random = np.random.default_rng(0)
        topics = random.integers(_N_TOPICS, size=shape[0])
        is_topical = random.random(shape) < _TOPICAL_SHARE
        shifts = is_topical * (topics[:, None] + 1) * (n_words // (_N_TOPICS + 1))
        words = (_zipf_ranks(random, shape, n_words) + shifts) % n_words
        X = _count_cells(random.permutation(n_columns)[words], n_columns)
        return Arrays(X, topics % 2, n_train, True)


@dataclass(frozen=True)
class OneHot:
    """Ten categorical columns, whose levels follow Zipf's law and each have an effect."""

    n_rows: int
    n_features: int

    def __str__(self) -> str:
        return f"{self.n_rows:,} x {self.n_features:,}, one-hot"

    def load(self, scale: float = 1) -> Arrays:
        n_train = scaled(self.n_rows, scale)
        n_rows = n_train * 5 // 4
        n_columns = _scaled_columns(self.n_features, scale)
        n_levels = n_columns // _N_CATEGORICAL
        random = np.random.default_rng(0)
        levels = _zipf_ranks(random, (n_rows, _N_CATEGORICAL), n_levels)
        X = _count_cells(levels + n_levels * np.arange(_N_CATEGORICAL), n_columns)
        signal = X @ random.standard_normal(n_columns) + random.standard_normal(n_rows)
        return Arrays(X, (signal > np.median(signal)).astype(np.int64), n_train, True)


@dataclass(frozen=True)
class Wide:
    """A `Generated` table of more columns than a smoke run has time for."""

    n_rows: int
    n_features: int

    def __str__(self) -> str:
        return f"{self.n_rows:,} x {self.n_features:,} float32"

    def load(self, scale: float = 1) -> Arrays:
        n_columns = _scaled_columns(self.n_features, scale)
        return Generated(self.n_rows, n_features=n_columns).load(scale)
