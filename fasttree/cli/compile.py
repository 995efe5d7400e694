"""`fasttree compile`: fill the kernels' cache ahead of time."""

import logging
from collections.abc import Callable

import click

from fasttree.cli.printing import status

_MAX_PROCESSES = 8  # Each takes about half a gigabyte.


@click.command("compile")
@click.option("--usual", is_flag=True, help="Only the kernels that a wheel carries.")
@click.option(
    "--processes",
    type=click.IntRange(1),
    metavar="N",
    help=f"One for each core by default, up to {_MAX_PROCESSES}.",
)
def compile_kernels(usual: bool, processes: int | None) -> None:
    """Compile the CPU kernels now, so that no later run waits for them.

    They go to the cache, which NUMBA_CACHE_DIR moves. Those that are compiled already are skipped.
    """
    import joblib

    from fasttree.cli.sample_work import list_samples
    from fasttree.threads import count_threads
    from fasttree_kernels.cpu.compiler.cache_folders import writable_folder

    folder = writable_folder()
    if folder is None:
        raise click.ClickException("No cache folder can be written. Set NUMBA_CACHE_DIR to one.")
    samples = list_samples(only_usual=usual)
    n_processes = processes or min(count_threads(None), _MAX_PROCESSES)
    run_all = joblib.Parallel(n_processes, batch_size=1, return_as="generator_unordered")
    with status("Compiling", total=len(samples)) as show_count:
        for count, _ in enumerate(run_all(map(joblib.delayed(_run), samples)), 1):
            show_count(count)
    click.echo(f"The kernels are compiled. The cache is {folder}")


def _run(sample: Callable[[], None]) -> None:
    from fasttree_kernels.cpu.compiler.jit import compile_narrow_copies

    logging.getLogger("fasttree").setLevel(logging.ERROR)  # This wait needs no explaining.
    sample()
    compile_narrow_copies()
