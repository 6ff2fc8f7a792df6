"""The command as a process: the shell's arguments, signals and limits."""

import ntpath
import os
import signal
import subprocess
import sys
import types

import click
import pytest

import countfit as cf
from countfit.cli import main

TABLE = ["in/counts.tsv", "--metadata", "in/samples.tsv", "--design", "~ condition"]
PROGRAM = [sys.executable, "-m", "countfit"]
SIGNALS = [signal.SIGINT, signal.SIGTERM]


@pytest.fixture(autouse=True)
def _simulated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    main(
        ["simulate", "-qo", "in", "--n-features", "80", "--n-samples", "12"], standalone_mode=False
    )


def heed_ctrl_c():
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("design", ["~ condition", "~condition", "~", "*"])
def test_on_windows_a_formula_is_no_path_and_counts_may_be_a_pattern(design, monkeypatch):
    monkeypatch.setattr(click.core, "os", types.SimpleNamespace(name="nt", environ={}))
    monkeypatch.setattr(os.path, "expanduser", ntpath.expanduser)
    monkeypatch.setenv("USERPROFILE", "C:\\Users\\me")
    monkeypatch.setenv("USERNAME", "me")
    seen = {}
    monkeypatch.setattr(main.commands["smooth"], "callback", lambda **given: seen.update(given))
    arguments = ["smooth", "in/[cs]*s.tsv", "absent*", "--design", design, "--out", "out"]
    monkeypatch.setattr(sys, "argv", ["countfit", *arguments])
    main(standalone_mode=False)
    assert seen["design"] == design
    assert list(map(os.path.basename, seen["counts"])) == ["counts.tsv", "samples.tsv", "absent*"]


def test_a_file_whose_name_looks_like_a_pattern_is_itself():
    os.rename("in/counts.tsv", "in/run[1].tsv")
    os.rename("in/truth.tsv", "in/run1.tsv")
    arguments = ["smooth", "in/run[1].tsv", *TABLE[1:], "--n-resamples", "9", "-qo", "out"]
    main(arguments, standalone_mode=False)
    assert cf.load("out").settings["n_samples"] == 12


@pytest.mark.posix
def test_a_write_that_runs_out_of_room_keeps_the_earlier_result(tmp_path):
    import resource

    main(["rank", *TABLE, "-qo", "out"], standalone_mode=False)
    before = contents(tmp_path / "out")
    done = subprocess.run(
        [*PROGRAM, "smooth", *TABLE, "--n-resamples", "39", "-qo", "out"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000)),
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    assert done.stderr == "Error: Cannot write to out: File too large. Nothing has changed.\n"
    assert contents(tmp_path / "out") == before


# Sends the process a signal as a module loads. An extension module turns that into its own error.
STOP_WHILE_LOADING = """
import runpy, signal, sys

def stop(event, arguments):
    if event == "import" and arguments[0] == {module!r}:
        try:
            signal.raise_signal({number})
        except KeyboardInterrupt:
            raise ImportError("initialization failed")

sys.addaudithook(stop)
runpy.run_module("countfit", run_name="__main__")
"""


@pytest.mark.posix
@pytest.mark.parametrize("number", SIGNALS)
@pytest.mark.parametrize("module", ["click", "numpy", "scipy"])
def test_a_stop_during_an_import_is_one_line(module, number):
    program = STOP_WHILE_LOADING.format(module=module, number=int(number))
    done = subprocess.run(
        [sys.executable, "-c", program, "smooth", *TABLE, "-qo", "out"],
        preexec_fn=heed_ctrl_c,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (128 + number, "Interrupted.\n")


@pytest.mark.posix
@pytest.mark.parametrize("number", SIGNALS)
def test_a_stop_during_the_work_is_one_line(number):
    program = (
        "import countfit as cf, countfit.__main__ as m; cf.smooth_test; print(flush=True); m.main()"
    )
    work = ["smooth", *TABLE, "--n-resamples", "9999999", "--threads", "1", "-qo", "out"]
    with subprocess.Popen(
        [sys.executable, "-c", program, *work],
        preexec_fn=heed_ctrl_c,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            process.stdout.readline()
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(2)
            process.send_signal(number)
            assert process.wait(20) == 128 + number
        finally:
            process.kill()
        assert process.stderr.read() == "Interrupted.\n"
    assert not os.path.exists("out")
