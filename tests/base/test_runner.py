"""Threads, executors, progress, Ctrl-C and forks: none may change or hang a result."""

import io
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import tqdm

import countfit as cf
from countfit._base.stages import run_all
from countfit._output.saving.archive import pack

DESIGN = "~ condition + size_factor"
TABLE = cf.simulate(120, 12, departure="outliers", fraction=0.1, rng=0)
FACTORS = np.random.default_rng(0).uniform(1, 2, TABLE.shape) * TABLE.counts.sum(axis=0)
ANALYSES = {
    "smooth": lambda **how: cf.smooth_test(TABLE, DESIGN, rng=1, **how).features,
    "zeros": lambda **how: cf.zero_inflation_test(TABLE, DESIGN, rng=1, **how).features,
    "dispersion": lambda **how: (
        cf.dispersion_test(TABLE, DESIGN, n_resamples=19, rng=1, **how).features
    ),
    "check": lambda **how: (
        cf.check(TABLE, "~ condition", n_shuffles=4, n_resamples=19, rng=1, **how).features
    ),
    "tools": lambda **how: cf.check(TABLE, "~ condition", rng=1, **how).tools,
    "hits": lambda **how: cf.differential_test(TABLE, "~ condition", rng=1, **how).features,
    "ranks": lambda **how: cf.rank_test(TABLE, "~ condition", rng=1, **how).features,
    "by": lambda **how: cf.smooth_test(TABLE, "~ 1", by="condition", rng=1, **how).table,
    "matrix": lambda **how: (
        cf.smooth_test(TABLE, DESIGN, size_factors=FACTORS, rng=1, **how).features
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
@pytest.mark.parametrize(
    "analyse",
    [
        lambda table, **how: cf.smooth_test(table, "~ condition", n_resamples=499, **how),
        lambda table, **how: cf.check(table, "~ condition", by="site", n_shuffles=6, **how),
    ],
)
def test_a_killed_worker_changes_nothing(analyse, start_cluster):
    from distributed import Client

    table, killed = cf.simulate(2000, 30, rng=0), []
    table.metadata["site"] = ["north"] * 29 + ["south"]

    def kill_once_busy(client, pid):
        while not any(client.processing().values()):
            time.sleep(0.01)
        os.kill(pid, signal.SIGKILL)
        killed.append(pid)

    with start_cluster() as cluster, Client(cluster, set_as_default=False) as client:
        pid = next(iter(client.run(os.getpid).values()))
        threading.Thread(target=kill_once_busy, args=(client, pid), daemon=True).start()
        found = analyse(table, executor=client, rng=0)
        assert killed
    assert pack(found) == pack(analyse(table, rng=0))


@pytest.mark.posix
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_works_after_its_parent_has():
    expected = ANALYSES["smooth"](threads=2)
    with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as executor:
        assert_identical(ANALYSES["smooth"](executor=executor, threads=2), expected)


@pytest.mark.posix
@pytest.mark.parametrize("analysis", ["smooth_test", "check"])
def test_ctrl_c_stops_hours_of_work_and_the_gil_is_free_meanwhile(analysis):
    program = f"""if True:
        import os, signal, threading, countfit as cf
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        table = cf.simulate(20, 2000, rng=0)
        threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            cf.{analysis}(table, n_resamples=10**7)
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


def test_a_check_has_one_bar_that_only_goes_forwards(monkeypatch):
    bars = []

    class Bar(tqdm.tqdm):
        def __init__(self, **options):
            super().__init__(**options, file=io.StringIO())
            self.steps = []
            bars.append(self)

        def update(self, n):
            self.steps.append(n / self.total)

    monkeypatch.setattr(tqdm, "tqdm", Bar)
    cf.check(TABLE, "~ condition", n_shuffles=4, rng=1, progress=True)
    (bar,) = bars
    assert sum(bar.steps) == pytest.approx(1)
    assert 0 < min(bar.steps) < max(bar.steps) < 0.25


@pytest.mark.parametrize("failing", [0, 1])
def test_a_lane_that_fails_stops_the_others(failing):
    def fail():
        time.sleep(0.3)
        raise cf.InputError("the cause")

    table, threads = cf.simulate(20, 2000, rng=0), threading.active_count()
    lanes = [(1, lambda: cf.smooth_test(table, n_resamples=10**7))]
    lanes.insert(failing, (1, fail))
    with pytest.raises(cf.InputError, match="the cause"):
        run_all(lanes, side_by_side=True)
    for _ in range(100):
        time.sleep(0.1 * (threading.active_count() > threads))
    assert threading.active_count() <= threads


@pytest.mark.posix
def test_a_call_in_a_child_returns_its_value_or_meets_its_error_here():
    program = """if True:
        import os, sys
        from countfit._base import forking
        forking.allowed = True
        here, there = forking.both(os.getpid, os.getpid)
        assert (here != there) == (sys.platform == "linux")
        forking.both(int, lambda: 1 / 0)
    """
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stderr.strip().endswith("ZeroDivisionError: division by zero")


@pytest.mark.posix
def test_a_check_in_two_processes_has_the_same_result_and_one_bar_that_leaves_no_thread():
    program = """if True:
        import threading, tqdm, countfit as cf
        from countfit._base import forking
        from countfit._output.saving.archive import pack
        table, steps = cf.simulate(120, 12, rng=0), []
        alone = cf.check(table, "~ condition", rng=1, threads=1)
        forking.allowed = True
        tqdm.tqdm.update = lambda bar, n: steps.append(n / bar.total)
        assert pack(cf.check(table, "~ condition", rng=1, progress=True)) == pack(alone)
        assert abs(sum(steps) - 1) < 1e-6 and max(steps) < 0.25
        assert threading.active_count() == 1
    """
    subprocess.run([sys.executable, "-c", program], check=True)
