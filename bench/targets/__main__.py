"""Measure the features' speed targets, and write the tables into docs/benchmarks.md."""

import argparse
import importlib
import pkgutil
from pathlib import Path

from bench.compare import DOCUMENT, describe_hardware
from bench.report import Column, replace_section, times
from bench.targets import Row
from fasttree.threads import count_threads

_HEADER = """\
| Work | fasttree | Beside | Its figure | Ratio | Remark |
| --- | ---: | --- | ---: | ---: | --- |"""


def _line(row: Row) -> str:
    ratio = row.ours / row.theirs if row.is_ceiling else row.theirs / row.ours
    column = Column("", lambda _: ratio, times, at_least=not row.is_ceiling)
    verdict = ("cost " if row.is_ceiling else "lead ") + column.cell(ratio, row.target)
    cells = [row.work, row.text(row.ours), row.other, row.text(row.theirs), verdict, row.remark]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    modules = pkgutil.iter_modules([str(Path(__file__).parent)])
    suites = [module.name for module in modules if not module.name.startswith("_")]
    parser = argparse.ArgumentParser(prog="python -m bench.targets", description=__doc__)
    parser.add_argument("--suite", choices=suites, nargs="+", default=suites)
    parser.add_argument("--data", type=Path, metavar="FOLDER", help="real tables, as Parquet files")
    parser.add_argument("--scale", type=float, default=1, help="share of the rows, for a trial")
    parser.add_argument("--write", action="store_true", help="put the tables into the docs")
    arguments = parser.parse_args()
    if arguments.write and arguments.scale != 1:
        parser.error("only runs at full size are written")
    for name in arguments.suite:
        suite = importlib.import_module(f"bench.targets.{name}")
        lines = [f"### {(suite.__doc__ or name).splitlines()[0].rstrip('.')}\n", _HEADER]
        print(*lines, sep="\n")
        for row in suite.measure(arguments.scale, arguments.data):
            lines.append(_line(row))
            print(lines[-1], flush=True)
        lines.append(f"\n{count_threads(None)} threads of {describe_hardware()}.\n")
        if arguments.write:
            document = replace_section(DOCUMENT.read_text("utf-8"), name, "\n".join(lines))
            DOCUMENT.write_text(document, "utf-8")


if __name__ == "__main__":
    main()
