import subprocess
import sys
import threading

import pytest

from fasttree.threads import count_threads, even_ranges, raise_if_cancelled, run_jobs, run_queue


def test_results_keep_the_order_of_the_jobs_when_calls_nest():
    def row(a):
        return run_jobs(lambda b: a * b, range(4), 3)

    assert run_jobs(row, range(5), 3) == [[a * b for b in range(4)] for a in range(5)]


@pytest.mark.parametrize("n_inner_threads", [1, 2])
def test_an_error_stops_long_jobs_and_the_jobs_that_they_started(n_inner_threads):
    started = threading.Event()

    def spin(_):
        started.set()
        while True:
            raise_if_cancelled()

    def work(job):
        if job:
            run_jobs(spin, range(2), n_inner_threads)
        started.wait()
        raise KeyError("first")

    with pytest.raises(KeyError, match="first"):
        run_jobs(work, range(2), 2)


@pytest.mark.parametrize("n_threads", [1, 5])
def test_a_queue_runs_each_job_that_another_returns_once(n_threads):
    done = []

    def work(job):
        done.append(job)
        return [2 * job, 2 * job + 1] if job < 64 else []

    run_queue(work, [1], n_threads)
    assert (done if n_threads == 1 else sorted(done)) == list(range(1, 128))


def test_an_error_in_a_queue_ends_the_threads_that_wait_for_jobs():
    with pytest.raises(ZeroDivisionError):
        run_queue(lambda job: [job - 1] if 1 / job else [], [50], 4)


def test_the_limit_of_a_joblib_worker_applies_unless_threads_are_named(monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "1")
    assert [count_threads(n_jobs) for n_jobs in (None, -1, -9, 5)] == [1, 1, 1, 5]


def test_ranges_are_even_and_not_too_short():
    assert even_ranges(10, 3) == [(0, 3), (3, 6), (6, 10)]
    assert even_ranges(10, 3, min_length=4) == [(0, 5), (5, 10)]
    assert even_ranges(2, 0) == [(0, 2)]


def test_a_thread_that_outlives_the_main_one_still_runs_jobs():
    script = """
import threading
from fasttree.threads import run_jobs

def later():
    threading.main_thread().join()
    print(run_jobs(abs, [-1, -2], 2))

run_jobs(abs, [1, 2], 2)
threading.Thread(target=later).start()
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[1, 2]\n"
