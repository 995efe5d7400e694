from bench import chart
from bench.cases import SUITES
from bench.figures import Bytes, Gap, GapKind, Lead, Seconds
from bench.report import render_pairs, render_suite, render_table, replace_section
from bench.run import Job
from bench.suite import Case, Suite, Table, each_library, excess_error, lead

STOPPED = Gap(GapKind.STOPPED, "stopped")
SUITE = Suite("Title")


def job(name, targets, **outcomes):
    return Job(SUITE, Case(print, name=name, targets=targets), outcomes)


def took(seconds):
    return {"seconds": Seconds(seconds), "error": 0.25}


def table_lines(text):
    return [line for line in text.splitlines() if line.startswith("| ") and "---" not in line]


def test_losses_and_means_are_shown():
    leads = lead("lead", "seconds", has_mean=True, mean_target=3)
    fell_back = Gap(GapKind.SKIPPED, "fell back")
    won = job("won", {"lead": 5}, fasttree=took(0.5), intelex=took(4), YDF=took(9))
    lost = job("lost", {"lead": 5}, fasttree=took(2), intelex=fell_back, YDF=took(1))
    text = render_table(Table("Fit", [*each_library("seconds"), leads]), [won, lost])
    assert table_lines(text) == [
        "| Work | fasttree | intelex | YDF | lead |",
        "| won | 500 ms | 4 s | 9 s | 8x (target 5x) |",
        "| lost | 2 s |  | 1 s | **0.5x (misses 5x)** |",
        "| Mean (geometric for ratios) |  |  |  | **2x (misses 3x)** |",
    ]


def test_more_error_misses_its_target():
    worse = job("worse", {"excess": 0.03}, fasttree={"error": 0.21}, YDF={"error": 0.2})
    text = render_table(Table("Error", [excess_error("excess", ["YDF"])]), [worse])
    assert table_lines(text)[1:] == ["| worse | **+5.0% (misses +3.0%)** |"]


def test_leads_are_against_the_fastest_peer_and_worst_first(tmp_path):
    target = {"lead": 2}
    failed = Gap(GapKind.FAILED, "ValueError")
    jobs = [
        job("won", target, fasttree=took(1), YDF=took(9), XGBoost=took(4), intelex=STOPPED),
        job("outlasted", target, fasttree=took(2), YDF=STOPPED),
        job("lost", target, fasttree=took(2), YDF=took(3)),
        job("failed", target, fasttree=failed, YDF=took(3)),
        job("unmatched", target, fasttree=took(1), YDF=Gap(GapKind.SKIPPED, "not installed")),
    ]
    text = render_suite(SUITES["matrix"], jobs, n_threads=2)
    assert table_lines(text)[1:] == [
        "| lost | 2 s | YDF | 3 s | **1.5x (misses 2x)** | 0.25 | 0.25 |",
        "| won | 1 s | XGBoost | 4 s | 4x (target 2x) | 0.25 | 0.25 |",
        "| outlasted | 2 s | all stopped | over 60 s | over 30x (target 2x) | 0.25 |  |",
        "| failed |  | YDF | 3 s |  |  | 0.25 |",
        "| unmatched | 1 s |  |  |  | 0.25 |  |",
    ]
    assert "2 of 3 targets are met." in text
    assert "- No figure for fasttree on failed: ValueError." in text
    chart.draw(jobs, tmp_path / "leads.png")
    assert (tmp_path / "leads.png").exists()


def test_other_figures_get_columns_under_their_names():
    jobs = [
        job("a", {"size": 1e6, "gain": 2}, fasttree={"size": Bytes(2e6), "gain": Lead(3)}),
        job("b", {}, fasttree={"nodes": 1000}),
    ]
    assert table_lines(render_suite(SUITE, jobs, n_threads=2)) == [
        "| Work | size | gain |",
        "| a | **2.00 MB (misses 1.00 MB)** | 3x (target 2x) |",
        "| Work | nodes |",
        "| b | 1,000 |",
    ]


def test_a_baseline_is_compared_round_by_round():
    rounds = [(1.1, 1), (4, 4), (2.4, 2)]
    jobs = [job("fit", {}, fasttree=took(ours), baseline=took(theirs)) for ours, theirs in rounds]
    assert table_lines(render_pairs(SUITE, jobs, n_threads=2))[1:] == [
        "| fit | seconds | 2.4 s | 2 s | **1.100** | 1.000 to 1.200 |",
        "| fit | error | 0.25 | 0.25 | 1.000 | 1.000 to 1.000 |",
    ]


def test_a_suite_is_rewritten_alone():
    document = replace_section(replace_section("Method\n", "tree", "old\n"), "tree-full", "kept\n")
    assert replace_section(document, "tree", "new \\1\n") == document.replace("old", "new \\1")
