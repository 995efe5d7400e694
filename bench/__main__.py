"""Measure fasttree beside its peers or another checkout, and print the tables."""

import argparse
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import joblib

from bench import chart, report, summary
from bench.cases import SUITES
from bench.figures import SHORTCUT, GapKind, find_gaps
from bench.libraries import BASELINE, OURS, PEERS
from bench.measures.gpu import check_gpu
from bench.run import Job, Runner, Settings
from bench.suite import Suite

_SMOKE_SCALE = 0.001


def _parse_arguments(words: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    several = {"nargs": "+", "action": "extend"}
    add("--list", action="store_true", help="print the selected cases and their peers")
    add("--suite", choices=SUITES, metavar="NAME", **several, help=f"of: {', '.join(SUITES)}")
    add("--only", metavar="TEXT", **several, help="cases whose SUITE/NAME holds one of these")
    add("--skip", metavar="TEXT", **several, help="but not cases that hold one of these")
    add("--data", type=Path, metavar="FOLDER", help="real tables, as Parquet files")
    add("--threads", type=int, default=joblib.cpu_count(), metavar="N", help="default: all")
    add("--rounds", type=int, default=5, metavar="N", help="beside a baseline; default: 5")
    add("--chart", type=Path, metavar="FILE", help="draw the matrix's leads")
    add("--check-gpu", action="store_true", help="first run the GPU's tests and the sanitizer")
    beside = parser.add_mutually_exclusive_group().add_argument
    beside("--peer", choices=PEERS, nargs="*", help="only these, or with no name none")
    beside("--baseline", type=Path, metavar="PATH", help="another checkout, in place of the peers")
    size = parser.add_mutually_exclusive_group().add_argument
    size("--scale", type=float, default=1, metavar="SHARE", help="of the rows, for a trial")
    size("--smoke", action="store_true", help="check at a tiny scale that the cases run")
    add("--write", action="store_true", help="put the tables into bench/results.md")
    arguments = parser.parse_args(words)

    if not 0 < arguments.scale <= 1:
        parser.error("--scale must be above 0 and at most 1")
    if arguments.threads < 1 or arguments.rounds < 1:
        parser.error("--threads and --rounds must be at least 1")
    if arguments.data and not any(arguments.data.glob("*.parquet")):
        parser.error(f"{arguments.data} holds no Parquet file")
    if arguments.baseline and not (arguments.baseline / "kernels" / "fasttree_kernels").is_dir():
        parser.error(f"{arguments.baseline} is not a checkout of fasttree")
    is_small = arguments.smoke or arguments.scale != 1
    is_partial = arguments.only or arguments.skip or arguments.peer is not None
    if arguments.write and (is_small or is_partial or arguments.baseline):
        parser.error("--write needs whole suites, at full size and beside all peers")
    return arguments


def _select(arguments: argparse.Namespace) -> dict[str, Suite]:
    def is_selected(label: str) -> bool:
        is_wanted = any(text in label for text in arguments.only or [""])
        return is_wanted and not any(text in label for text in arguments.skip or [])

    selected = {}
    for name in arguments.suite or SUITES:
        cases = [case for case in SUITES[name].cases if is_selected(f"{name}/{case.name}")]
        if cases:
            selected[name] = replace(SUITES[name], cases=cases)
    return selected


def _run(suites: list[Suite], settings: Settings, n_rounds: int) -> list[Job]:
    """The finished jobs. Beside a baseline, each case has one for each round."""
    finished = []
    with tempfile.TemporaryDirectory(prefix="fasttree-bench-") as folder:
        runner = Runner(settings, Path(folder))
        for round_number in range(n_rounds if settings.baseline else 1):
            jobs = [Job(suite, case, {}) for suite in suites for case in suite.cases]
            if settings.baseline:
                runner.run_pairs(jobs, round_number)
            else:
                runner.run(jobs)
            finished += jobs
    return finished


def _report(name: str, suite: Suite, jobs: list[Job], arguments: argparse.Namespace) -> None:
    """Print one suite's section, and write the files that were asked for."""
    render = report.render_pairs if arguments.baseline else report.render_suite
    section = render(suite, jobs, arguments.threads)
    print(section, flush=True)
    charts = [arguments.chart] if arguments.chart else []
    if arguments.write and all(job.figures(OURS) for job in jobs):
        document = report.replace_section(report.DOCUMENT.read_text("utf-8"), name, section)
        report.DOCUMENT.write_text(document, "utf-8")
        summary.write()
        charts.append(report.DOCUMENT.parent / report.CHART)
    elif arguments.write:
        print(f"The suite {name} is not written: fasttree lacks a figure.", file=sys.stderr)
    if suite.is_matrix:
        for path in charts:
            chart.draw(jobs, path)


def _print_smoke_summary(jobs: list[Job], settings: Settings) -> None:
    shortcuts = dict.fromkeys(job.figures(OURS).get(SHORTCUT) for job in jobs)
    if not settings.data:
        shortcuts["Generated tables stood in for the real ones, which need --data."] = None
    lines = [f"- {shortcut}\n" for shortcut in shortcuts if shortcut]
    gaps = report.list_gaps(jobs, *GapKind)
    print(f"Smoke run of {len(jobs)} cases:\n", *lines, gaps, sep="", end="", file=sys.stderr)


def _has_failed(job: Job, settings: Settings) -> bool:
    if settings.is_smoke:
        return bool(find_gaps(job.outcomes, GapKind.FAILED, GapKind.STOPPED))
    # At full size a peer can meet a limit that it has, which is a result.
    return bool(find_gaps(job.outcomes, GapKind.FAILED).keys() & {OURS, BASELINE})


def main(words: list[str] | None = None) -> None:
    arguments = _parse_arguments(words)
    suites = _select(arguments)
    if not suites:
        sys.exit("No case matches. --list names them.")
    if arguments.list:
        for name, suite in suites.items():
            for case in suite.cases:
                print(f"{name}/{case.name}  ({', '.join(case.peers) or 'no peer'})")
        return
    if arguments.check_gpu:
        check_gpu(arguments.threads)
    settings = Settings(
        n_threads=arguments.threads,
        peers=PEERS if arguments.peer is None else tuple(arguments.peer),
        scale=_SMOKE_SCALE if arguments.smoke else arguments.scale,
        data=arguments.data,
        baseline=arguments.baseline.resolve() if arguments.baseline else None,
        is_smoke=arguments.smoke,
    )
    # Each suite gets new processes, except in a smoke run, where starting them is most of the work.
    batches = [list(suites)] if settings.is_smoke else [[name] for name in suites]
    finished: list[Job] = []
    for names in batches:
        print(f"Running {', '.join(names)}", file=sys.stderr)
        jobs = _run([suites[name] for name in names], settings, arguments.rounds)
        finished += jobs
        for name in names:
            suite = suites[name]
            _report(name, suite, [job for job in jobs if job.suite is suite], arguments)
    if settings.is_smoke:
        _print_smoke_summary(finished, settings)
    if failed := dict.fromkeys(job.case.name for job in finished if _has_failed(job, settings)):
        sys.exit("These cases failed:\n" + "\n".join(f"- {name}" for name in failed))


if __name__ == "__main__":
    main()
