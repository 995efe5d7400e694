"""The runner and the command, on small cases. `python -m bench --smoke` runs the real ones."""

import sys

import pytest

from bench import __main__ as command
from bench import report
from bench.data import Generated, Real
from bench.figures import GapKind, Seconds
from bench.libraries import SKLEARN, YDF
from bench.measures import fitting, processes
from bench.run import Job, Runner, Settings
from bench.suite import Case, Suite

ANSWER = Case(processes.answer, name="help", options={"flag": "--help"})
FAILS = Case(processes.answer, name="fails", options={"flag": "--no-such-flag"})
NEEDS_DATA = Case(fitting.fit, Real("adult"))


@pytest.fixture
def run(monkeypatch, tmp_path):
    """Runs the command on one suite of the given cases, with a separate page of docs."""
    monkeypatch.setattr(report, "DOCUMENT", tmp_path / "results.md")
    monkeypatch.setattr(command.summary, "write", lambda: None)
    report.DOCUMENT.write_text(report.replace_section("Method\n", "small", "recorded\n"))

    def run(cases, *words):
        monkeypatch.setattr(command, "SUITES", {"small": Suite("Small", budget=0, cases=cases)})
        command.main([str(word) for word in words])
        return report.DOCUMENT.read_text("utf-8")

    return run


def test_only_write_changes_the_docs(run):
    assert "recorded" in run([ANSWER])
    assert "recorded" in run([ANSWER, NEEDS_DATA], "--write")
    document = run([ANSWER], "--write")
    assert "recorded" not in document and "| help |" in document


@pytest.mark.parametrize("words", ["--smoke", "--scale 0.5", "--only help", "--peer"])
def test_a_partial_run_is_not_written(run, words):
    with pytest.raises(SystemExit, match="2"):
        run([ANSWER], "--write", *words.split())


def test_a_failure_or_a_crash_fails_the_run_but_not_later_cases(run, capsys):
    crashes = Case(sys.exit, name="crashes")
    with pytest.raises(SystemExit, match=r"failed:\n- fails\n- crashes$"):
        run([FAILS, crashes, ANSWER], "--smoke")
    assert "| help |" in capsys.readouterr().out


def test_the_baseline_is_the_other_checkout(run, tmp_path, capsys):
    """This one has a command line that always fails, and a `bench` that must not be used."""
    for package in ("bench", "fasttree", "kernels/fasttree_kernels"):
        (tmp_path / package).mkdir(parents=True)
        (tmp_path / package / "__init__.py").touch()
    (tmp_path / "fasttree/datasets.py").write_text("make_table = None")
    (tmp_path / "fasttree/__main__.py").write_text("raise SystemExit(3)")
    with pytest.raises(SystemExit, match="help"):
        run([ANSWER], "--baseline", tmp_path, "--rounds", 1)
    printed = capsys.readouterr().out
    assert "No figure for baseline on help: CalledProcessError" in printed
    assert "No figure for fasttree" not in printed


@pytest.mark.skipif(sys.platform == "win32", reason="it needs fork")
def test_a_peer_that_cannot_win_is_stopped(tmp_path):
    case = Case(fitting.fit, Generated(100_000), peers=(SKLEARN,))
    job = Job(Suite("Matrix", is_matrix=True), case, {YDF: {"seconds": Seconds(0.001)}})
    Runner(Settings(n_threads=1, peers=(SKLEARN,)), tmp_path).run([job])
    assert job.outcomes[SKLEARN].kind == GapKind.STOPPED
    assert job.figures("fasttree")["error"] < 0.4
