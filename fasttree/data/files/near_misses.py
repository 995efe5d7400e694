"""Tell categories from numbers or dates with faulty cells, in a column that fits no text format."""

import heapq
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pyarrow as pa

from fasttree.data.files import parse

_MAX_TEXTS = 1000
_N_PROBES = 30
_MAX_FEW_LEVELS = 20
_MAX_UNITS = 5
_MIN_SHARE_OF_CODES = 0.01  # Fewer cells are taken for slips of the hand.
_NUMBER_WITH_UNIT = re.compile(parse.NUMBER_WITH_UNIT, re.ASCII)
_IP_ADDRESS = re.compile(parse.IP_ADDRESS, re.ASCII)
_DIGITS_THEN_CAPITALS = re.compile(r"\d+ ?([A-Z]+)")
_CODE = re.compile(r"(?=.*\d)[A-Z][A-Z\d ./_-]*")
_DATE_AND_TIME = re.compile(r"\d+[-/.]\w+[-/.]\d+[ T]\d+:\d\d")


class TextSample:
    """Some of a column's distinct texts, with the number of rows of each in `counts`.

    A text is kept for its hash and not for its frequency, so the sample is fair to those that
    never repeat, as measurements do.
    """

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()

    def add(self, texts: pa.Array, n_rows: np.ndarray) -> None:
        if len(texts) > _MAX_TEXTS:
            positions = np.linspace(0, len(texts) - 1, _MAX_TEXTS).astype(np.intp)
            texts = texts.take(positions)
            n_rows = n_rows[positions]
        for text, count in zip(texts.to_pylist(), n_rows.tolist(), strict=True):
            if text is not None:
                self.counts[text] += count
        if len(self.counts) > 2 * _MAX_TEXTS:
            kept = heapq.nsmallest(_MAX_TEXTS, self.counts, lambda text: zlib.crc32(text.encode()))
            self.counts = Counter({text: self.counts[text] for text in kept})

    def _share(self, texts: Iterable[str]) -> float:
        """Their share of the distinct texts or of the rows, whichever is greater."""
        counts = [self.counts[text] for text in texts]
        return max(len(counts) / len(self.counts), sum(counts) / self.counts.total())

    def best_format(
        self, formats: Sequence[str], strict_pattern: Callable[[str], str | None]
    ) -> tuple[str, bool]:
        """The format of numbers or dates that fits most of the sample, and whether that is most."""
        shares = dict.fromkeys(formats, 0.0)
        texts = pa.array(list(self.counts))
        # Most formats fit none of these few, which spares parsing the rest.
        by_count = [text for text, _ in self.counts.most_common()]
        probes = by_count[:_N_PROBES] + by_count[:: len(by_count) // _N_PROBES + 1]
        for text_format in formats:
            if parse.kind_of_format(text_format) not in ("numbers", "dates"):
                continue
            if not any(parse.may_fit(text, text_format) for text in probes):
                continue
            pattern = strict_pattern(text_format)
            fitting = texts.filter(parse.parse_strictly(texts, text_format, pattern).is_valid())
            if pattern and parse.matches(texts, pattern).true_count > len(fitting):
                continue  # They only look like months, as the seasons 2011-12 and 2012-13 do.
            shares[text_format] = self._share(fitting.to_pylist())
        best = max(shares, key=shares.__getitem__)
        # Numbers may be divided between the two decimal marks.
        return best, shares[best] > 0.5 or shares.get("point", 0) + shares.get("comma", 0) >= 1

    def are_codes(self) -> bool:
        """Whether texts of digits alone are codes like the rest.

        That is so beside 'PC 17599' and 'A/5 21171', and for a few levels such as 1, 2 and '3+'.
        """
        others = [text for text in self.counts if not text.isdigit()]
        n_rows = self.counts.total()
        n_other_rows = sum(self.counts[text] for text in others)
        if not _MIN_SHARE_OF_CODES * n_rows <= n_other_rows < n_rows:
            return False
        if len(self.counts) <= min(_MAX_FEW_LEVELS, n_rows / 2):
            return all(re.search(r"[^\W\d]|\d\+$|^[<>]", text) for text in others)
        codes = [t for t in others if _CODE.fullmatch(t) and not _NUMBER_WITH_UNIT.search(t)]
        return len(codes) > max(1, len(others) / 2)

    def are_addresses(self) -> bool:
        """Whether most texts are IP addresses, some of which look like numbers with thousands."""
        return self._share(filter(_IP_ADDRESS.match, self.counts)) > 0.5

    def have_units(self) -> bool:
        """Whether many texts are like '39.1 mm'. A few, like '1st' and '2nd', are categories."""
        with_unit = list(filter(_NUMBER_WITH_UNIT.search, self.counts))
        endings = [code[1] for code in map(_DIGITS_THEN_CAPITALS.fullmatch, with_unit) if code]
        # Many different capitals make codes, such as the seat 23C or the postcode 1012 AB.
        n_codes = len(endings) if len(set(endings)) > _MAX_UNITS else 0
        return len(with_unit) - n_codes > max(_MAX_FEW_LEVELS, len(self.counts) / 2)

    def are_unknown_dates(self) -> bool:
        """Whether many texts begin as a date and a time do."""
        n_dates = sum(1 for text in self.counts if _DATE_AND_TIME.match(text))
        return n_dates > max(_MAX_FEW_LEVELS, len(self.counts) / 2)
