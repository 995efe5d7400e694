"""Time each cell of the matrix beside its fastest peer, and print the leads, worst first."""

import argparse
import json
import sys
import tempfile
from functools import partial
from pathlib import Path

from bench.compare import DOCUMENT, ROOT, Runner, describe_run
from bench.matrix.cells import BASE, CELLS, FOREST, PEERS, Cell
from bench.matrix.leads import MOST_SECONDS, Lead, draw, fastest_peer, find_leads, tabulate
from bench.matrix.operations import measure
from bench.report import OURS, Outcomes, list_gaps, replace_section
from bench.worker import STOPPED, Job
from fasttree.threads import count_threads

CHART = DOCUMENT.parent / "images" / "matrix.png"
KEPT = ROOT / ".benchmarks" / "matrix.json"


def _limit(row: Outcomes) -> float:
    """A peer gets more than the time to beat, since its first call is not its best."""
    return min(MOST_SECONDS, 1.2 * fastest_peer(row)[1]["seconds"] + 0.05)


def _run(
    runner: Runner, cells: list[Cell], libraries: list[str], outcomes: dict[str, Outcomes]
) -> None:
    for library in libraries:
        jobs = [
            Job(
                cell.name,
                partial(measure, cell, runner.folder, runner.scale, _limit(outcomes[cell.name])),
                runner.save(cell.data),
                cell.model,
                may_stop=library != OURS,
            )
            for cell in cells
            if library in (OURS, *cell.peers)
        ]
        for name, outcome in runner.run_process(library, jobs).items():
            outcomes[name][library] = outcome


def _section(leads: list[Lead], outcomes: dict[str, Outcomes], picture: str) -> list[str]:
    failures = {
        name: {library: own for library, own in row.items() if own != STOPPED}
        for name, row in outcomes.items()
    }
    n_targets = sum(lead.cell.target is not None for lead in leads)
    summary = (
        f"The base cell fits one tree of {BASE.model} to {BASE.data}. The base forest has "
        f"{FOREST.model}, fully grown.\n{n_targets - sum(lead.is_missed for lead in leads)} of "
        f"{n_targets} targets are met.\n"
    )
    return ["### One change at a time\n", summary, picture, tabulate(leads), list_gaps(failures)]


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.matrix", description=__doc__)
    several = {"nargs": "+", "action": "extend"}
    parser.add_argument("--only", metavar="TEXT", **several, help="cells whose name holds it")
    parser.add_argument("--skip", metavar="TEXT", **several, help="but not these")
    parser.add_argument("--list", action="store_true", help="print the cells and their peers")
    who = parser.add_mutually_exclusive_group()
    who.add_argument("--peer", choices=PEERS, **several, help="default: all")
    who.add_argument("--alone", action="store_true", help="beside the peers' times as last kept")
    parser.add_argument("--threads", type=int, default=count_threads(None), help="default: all")
    parser.add_argument("--scale", type=float, default=1, help="share of the rows, for a trial")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draw the leads")
    parser.add_argument("--write", action="store_true", help="put table and chart into the docs")
    arguments = parser.parse_args()
    if not 0 < arguments.scale <= 1:
        parser.error("--scale must be above 0 and at most 1")
    is_partial = arguments.only or arguments.skip or arguments.peer or arguments.alone
    if arguments.write and (is_partial or arguments.scale != 1):
        parser.error("only whole runs at full size are written")
    return arguments


def main() -> None:
    arguments = _parse_arguments()
    cells = [cell for cell in CELLS if any(text in cell.name for text in arguments.only or [""])]
    cells = [cell for cell in cells if not any(text in cell.name for text in arguments.skip or [])]
    if not cells:
        sys.exit("No cell matches. --list names them.")
    if arguments.list:
        print(*(f"{cell.name}  ({', '.join(cell.peers)})" for cell in cells), sep="\n")
        return
    all_kept = json.loads(KEPT.read_text("utf-8")) if KEPT.exists() else {}
    kept = all_kept.setdefault(f"scale {arguments.scale:g}, {arguments.threads} threads", {})
    outcomes = {cell.name: kept.get(cell.name, {}) if arguments.alone else {} for cell in cells}
    peers = [] if arguments.alone else [own for own in PEERS if own in (arguments.peer or PEERS)]
    with tempfile.TemporaryDirectory() as folder:
        runner = Runner(Path(folder), arguments.scale, arguments.threads)
        _run(runner, cells, [OURS, *peers], outcomes)
    if len(peers) == len(PEERS):
        kept |= outcomes
        KEPT.parent.mkdir(exist_ok=True)
        KEPT.write_text(json.dumps(all_kept, indent=1), "utf-8")

    leads, link = find_leads(cells, outcomes), CHART.relative_to(DOCUMENT.parent).as_posix()
    picture = f"![Each cell's lead over its fastest peer]({link})\n" * arguments.write
    parts = [*_section(leads, outcomes, picture), describe_run([OURS, *peers], arguments.threads)]
    print(section := "\n".join(filter(None, parts)))
    if n_alone := sum(row.keys() == {OURS} for row in outcomes.values()):
        print(f"{n_alone} cells have no peer's time. A run of all peers keeps it.", file=sys.stderr)
    if arguments.chart and leads:
        draw(leads, arguments.chart)
    if any(isinstance(row[OURS], str) for row in outcomes.values()):
        sys.exit("fasttree failed on some cells.")
    if arguments.write:
        draw(leads, CHART)
        DOCUMENT.write_text(
            replace_section(DOCUMENT.read_text("utf-8"), "matrix", section), "utf-8"
        )


if __name__ == "__main__":
    main()
