"""`fasttree compile`. `.ci/run` checks that its kernels suffice for a first script."""

import pytest
from click.testing import CliRunner

from fasttree.cli import sample_work
from fasttree.cli.app import app
from fasttree_kernels.cpu.compiler import cache_folders


@pytest.mark.filterwarnings("error")
def test_every_kind_of_sample_runs(monkeypatch, caplog):
    # One of each, since all together compile for minutes.
    samples = {
        sample.func: sample
        for sample in reversed(sample_work.list_samples(only_usual=False))
        if sample.args[0] != sample_work._MANY_CLASSES
    }
    monkeypatch.setattr(sample_work, "list_samples", lambda only_usual: list(samples.values()))
    caplog.set_level("NOTSET", "fasttree")  # This restores the level that the command sets.
    result = CliRunner().invoke(app, ["compile", "--processes", "1"])
    assert result.exit_code == 0 and not result.stderr, result.output
    assert str(cache_folders.writable_folder()) in result.stdout


def test_it_fails_if_no_cache_can_be_written(monkeypatch):
    monkeypatch.setattr(cache_folders, "writable_folder", lambda: None)
    result = CliRunner().invoke(app, ["compile"])
    assert result.exit_code == 1 and "NUMBA_CACHE_DIR" in result.stderr
