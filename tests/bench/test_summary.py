import pytest

from bench import report, speed_chart, summary
from bench.recorded import read_suites

DOCUMENT = """<!-- suite small -->
## A small `suite`

Time:

| Work | fasttree | lead |
| --- | ---: | ---: |
| a | 1.5 ms | **0.5x (misses 2x)** |
| b |  | over 1,200x |
| c | 2 s | +3.0% |
| Mean (geometric for ratios) |  | 7x |
<!-- /suite small -->
"""


def test_figures_are_read_with_their_units():
    suite = read_suites(DOCUMENT)["small"]
    (table,) = suite.tables
    assert (suite.anchor, table.caption) == ("a-small-suite", "Time")
    assert table.figures("fasttree") == {"a": 0.0015, "c": 2}
    assert table.figures("lead") == pytest.approx({"a": 0.5, "b": 1200, "c": 0.03})


def test_the_summaries_follow_from_the_results(tmp_path):
    suites = read_suites(report.DOCUMENT.read_text("utf-8"))
    for path, text in summary.make_pages(suites).items():
        assert path.read_text("utf-8") == text, "Run: python -m bench.summary"
    speed_chart.draw(suites, tmp_path / "speed.png")
    assert (tmp_path / "speed.png").stat().st_size > 0
