from bench.report import Table, each, excess_error, lead, render, replace_section, seconds


def test_losses_and_means_are_shown():
    libraries = ["fasttree", "a", "b", "absent"]
    table = Table("Fit", [*each("fit", seconds, libraries), lead("lead", "fit", ["a", "b"], 3)])
    won = {"fasttree": {"fit": 0.5}, "a": {"fit": 4}, "b": {"fit": 9}}
    lost = {"fasttree": {"fit": 2}, "a": "fell back", "b": {"fit": 1}}
    lines = render(table, [("won", {"lead": 5}, won), ("lost", {"lead": 5}, lost)]).splitlines()
    assert lines[2] == "| Work | fasttree | a | b | lead |"
    assert lines[4:] == [
        "| won | 500 ms | 4 s | 9 s | 8x (target 5x) |",
        "| lost | 2 s |  | 1 s | **0.5x (misses 5x)** |",
        "| Mean (geometric for ratios) |  |  |  | **2x (misses 3x)** |",
    ]


def test_more_error_misses_its_target():
    column = excess_error("excess", "peer")
    excess = column.value({"fasttree": {"error": 0.21}, "peer": {"error": 0.2}})
    assert column.cell(excess, 0.03) == "**+5.0% (misses +3.0%)**"


def test_a_suite_is_rewritten_alone():
    document = replace_section(replace_section("Method\n", "tree", "old\n"), "tree-full", "kept\n")
    assert replace_section(document, "tree", "new \\1\n") == document.replace("old", "new \\1")
