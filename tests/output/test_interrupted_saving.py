"""Saving over an earlier result, in a process that is stopped or has company."""

import itertools
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import countfit as cf
from countfit._base.result import Result
from countfit._output.saving import folder as folders

pytestmark = [
    pytest.mark.posix,
    pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning"),
]


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    """The files of two results. Some names are in both, and some in one."""
    table = cf.simulate(20, 8, rng=0)
    results = cf.fit(table, "~ condition"), cf.smooth_test(table, n_resamples=9, calibrate=False)
    return {result: contents(result.save(tmp_path_factory.mktemp("set"))) for result in results}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def fork(work):
    """Runs `work` in a child, whose exit status is 0 if it ends, and 130 after Ctrl-C."""
    if child := os.fork():
        return child
    try:
        try:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            work()
            os._exit(0)
        except KeyboardInterrupt:
            os._exit(130)
    finally:
        os._exit(1)


def status_of(child):
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def assert_one_result(folder, sets):
    loaded, found = cf.load(folder), contents(folder)
    (files,) = (files for result, files in sets.items() if type(result) is type(loaded))
    assert found.items() <= files.items()
    assert found == files or "summary.json" not in found


def assert_next_save_tidies_up(folder, sets):
    result = next(iter(sets))
    result.save(folder)
    assert contents(folder) == sets[result]
    assert set(os.listdir(folder)) == sets[result].keys()


@pytest.mark.parametrize(("number", "times"), [(signal.SIGKILL, 100), (signal.SIGINT, 30)])
def test_signals_at_random_moments(number, times, sets, tmp_path, monkeypatch):
    # The signal is to meet the saving. While a page is drawn, Python can drop it in a finaliser.
    monkeypatch.setattr(Result, "to_html", lambda result: sets[result]["report.html"].decode())
    generator = np.random.default_rng(0)
    started = time.perf_counter()
    assert_next_save_tidies_up(tmp_path, sets)
    one_save = min(time.perf_counter() - started, 0.02)
    for _ in range(times):
        ready, tell = os.pipe()

        def save_for_ever(tell=tell):
            write_set = folders.write_set

            def announced(*arguments):
                os.write(tell, b".")
                write_set(*arguments)

            folders.write_set = announced
            for result in itertools.islice(itertools.cycle(reversed(sets)), 1000):
                result.save(tmp_path)

        child = fork(save_for_ever)
        os.close(tell)
        assert os.read(ready, 1)
        time.sleep(generator.uniform(0, one_save))
        os.kill(child, number)
        assert status_of(child) == (130 if number == signal.SIGINT else -number)
        os.close(ready)
        assert_one_result(tmp_path, sets)
        if number == signal.SIGINT:
            assert contents(tmp_path) in sets.values()
            assert not list(tmp_path.glob(".*"))
    assert_next_save_tidies_up(tmp_path, sets)


def killed_at(step, call, work):
    """Whether `work` got as far as that call of `os`, and was killed just before it."""

    def doomed():
        real, calls = getattr(os, call), itertools.count()

        def counted(*arguments, **options):
            if next(calls) == step:
                os.kill(os.getpid(), signal.SIGKILL)
            return real(*arguments, **options)

        setattr(os, call, counted)
        work()

    status = status_of(fork(doomed))
    assert status in (0, -signal.SIGKILL)
    return bool(status)


@pytest.mark.parametrize("call", ["fsync", "replace", "unlink"])
def test_a_kill_at_every_step(call, sets, tmp_path):
    old, new = sets
    old.save(tmp_path)
    for step in itertools.count():
        if not killed_at(step, call, lambda: new.save(tmp_path)):
            break
        assert_one_result(tmp_path, sets)
        assert_next_save_tidies_up(tmp_path, sets)
    assert step >= 3


def test_a_file_edited_after_a_kill_is_still_kept(sets, tmp_path):
    old, new = sets
    old.save(tmp_path)
    assert killed_at(1, "replace", lambda: new.save(tmp_path))
    (tmp_path / "feature_results.tsv").write_text("mine")
    with pytest.raises(cf.InputError, match="has changed"):
        new.save(tmp_path)
    (tmp_path / "feature_results.tsv").unlink()
    assert_next_save_tidies_up(tmp_path, sets)


def test_a_killed_page_leaves_nothing_for_good(tmp_path):
    page = tmp_path / "page.html"
    folders.write_file(page, b"old")
    assert killed_at(0, "replace", lambda: folders.write_file(page, b"new"))
    assert page.read_bytes() == b"old"
    folders.write_file(page, b"new")
    assert os.listdir(tmp_path) == ["page.html"]


def test_saves_at_the_same_time_take_turns(sets, tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda result: result.save(tmp_path), [*sets] * 10))
    assert contents(tmp_path) in sets.values()
    assert not list(tmp_path.glob(".*"))
