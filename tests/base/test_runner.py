"""Threads, executors, progress, Ctrl-C and forks: none may change or hang a result."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pandas as pd
import pytest

import countfit as cf

DESIGN = "~ condition + size_factor"
TABLE = cf.simulate(120, 12, departure="outliers", fraction=0.1, rng=0)
ANALYSES = {
    "smooth": lambda **how: cf.smooth_test(TABLE, DESIGN, rng=1, **how).features,
    "zeros": lambda **how: cf.zero_inflation_test(TABLE, DESIGN, rng=1, **how).features,
    "dispersion": lambda **how: (
        cf.dispersion_test(TABLE, DESIGN, n_resamples=19, rng=1, **how).features
    ),
    "check": lambda **how: (
        cf.check(TABLE, "~ condition", n_shuffles=4, n_resamples=19, rng=1, **how).features
    ),
}


def assert_identical(first, second):
    pd.testing.assert_frame_equal(first, second, check_exact=True)


@pytest.mark.parametrize("name", ANALYSES)
def test_threads_and_executors_give_identical_results(name, scheduler):
    from distributed import Client

    expected = ANALYSES[name](threads=1)
    assert_identical(ANALYSES[name](threads=2), expected)
    with ThreadPoolExecutor(2) as executor:
        assert_identical(ANALYSES[name](executor=executor), expected)
    with Client(scheduler, set_as_default=False) as client:
        assert_identical(ANALYSES[name](executor=client), expected)


@pytest.mark.posix
def test_a_killed_worker_changes_nothing(start_cluster):
    from distributed import Client

    table, options = cf.simulate(2000, 30, rng=0), {"n_resamples": 499, "rng": 0}
    killed = []

    def kill_once_busy(client, pid):
        while not any(client.processing().values()):
            time.sleep(0.01)
        os.kill(pid, signal.SIGKILL)
        killed.append(pid)

    with start_cluster() as cluster, Client(cluster, set_as_default=False) as client:
        pid = next(iter(client.run(os.getpid).values()))
        threading.Thread(target=kill_once_busy, args=(client, pid), daemon=True).start()
        found = cf.smooth_test(table, "~ condition", executor=client, **options)
        assert killed
    assert_identical(found.features, cf.smooth_test(table, "~ condition", **options).features)


@pytest.mark.posix
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_works_after_its_parent_has():
    expected = ANALYSES["smooth"](threads=2)
    with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as executor:
        assert_identical(ANALYSES["smooth"](executor=executor, threads=2), expected)


@pytest.mark.posix
def test_ctrl_c_stops_hours_of_work_and_the_gil_is_free_meanwhile():
    program = """if True:
        import os, signal, threading, countfit as cf
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        table = cf.simulate(20, 2000, rng=0)
        threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            cf.smooth_test(table, n_resamples=10**7)
        except KeyboardInterrupt:
            print("stopped")
    """
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60)
    assert done.stdout == b"stopped\n"


def test_progress_is_shown_only_when_asked_for(capsys):
    ANALYSES["smooth"](progress=False)
    assert capsys.readouterr() == ("", "")
    ANALYSES["smooth"](progress=True)
    shown = capsys.readouterr()
    assert not shown.out
    assert "smooth test" in shown.err
