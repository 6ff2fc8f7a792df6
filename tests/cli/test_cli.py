import inspect
import os
import socket
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner
from specimens import assert_same

import countfit as cf
from countfit.cli import cluster, main

TABLE = ["in/counts.tsv", "--metadata", "in/samples.tsv", "--design", "~ condition"]
QUICK = [*TABLE, "--n-resamples", "39", "--threads", "1"]
PROGRAM = [sys.executable, "-m", "countfit"]


def run(*arguments, status=0):
    outcome = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert outcome.exit_code == status, outcome.output
    return outcome


def contents(folder):
    return {name: Path(folder, name).read_bytes() for name in os.listdir(folder)}


@pytest.fixture(autouse=True)
def _simulated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("simulate", "--out", "in", "--n-features", "80", "--n-samples", "12", "--mean", "2:200")


def test_simulate_writes_what_python_simulates():
    table = cf.simulate(80, 12, mean=(2, 200), rng=0)
    assert (cf.read_counts("in/counts.tsv").counts == table.counts).all()
    truth = pd.read_csv("in/truth.tsv", sep="\t", index_col=0)
    assert list(truth["true_mean"]) == pytest.approx(list(table.annotations["true_mean"]))


@pytest.mark.parametrize(
    ("arguments", "function", "keywords"),
    [
        ("smooth --order 5 --no-calibrate", "smooth_test", {"order": 5, "calibrate": False}),
        ("smooth --size-factors size_factor", "smooth_test", {"size_factors": "size_factor"}),
        ("zeros --min-total 50 --seed 3", "zero_inflation_test", {"min_total": 50, "rng": 3}),
        ("rank --term condition", "rank_test", {}),
        ("mock --n-shuffles 3 --test rank", "mock_comparison", {"n_shuffles": 3, "tests": "rank"}),
        ("dispersion --model NBQ --n-features all", "dispersion_test", {"n_features": None}),
        ("dispersion --model common,nbp", "compare_dispersions", {"models": ["common", "nbp"]}),
    ],
)
def test_a_command_is_its_python_call(arguments, function, keywords):
    outcome = run(*arguments.split(), *QUICK, "--out", "out")
    table = cf.read_counts("in/counts.tsv", metadata="in/samples.tsv")
    expected = getattr(cf, function)(
        table, "~ condition", **{"rng": 0, "n_resamples": 39} | keywords
    )
    expected = getattr(expected, "result", expected)
    assert_same(cf.load("out"), expected)
    assert outcome.stdout == expected.summary() + "\n"


def test_regression_takes_the_response_either_way():
    frame = pd.DataFrame({"n hits": [3, 9, 4, 20, 31, 18, 77, 50], "dose": range(8), "days": 2})
    frame.to_csv("trial.csv", index=False)
    common = ["regression", "trial.csv", "--size-factors", "days", "--model", "poisson"]
    first = run(*common, "--design", "n hits ~ dose", "--out", "out").stdout
    assert run(*common, "--response", "n hits", "--design", "~ dose").stdout == first
    expected = cf.regression_test(
        frame["n hits"], "~ dose", metadata=frame, model="poisson", size_factors="days", rng=0
    )
    assert cf.load("out").pvalue == expected.pvalue
    assert "'n hits'" in run(*common, "--design", "~ dose", status=2).stderr


def test_the_demo_finds_the_truth_that_it_states():
    assert "180 features (30%) depart" in run("demo", "--threads", "1").stdout
    report = cf.load("countfit-demo")
    low, high = report.smooth.fraction_misfit_interval
    assert low < 0.3 < high
    assert report.verdict == "misfit_harmful"


def test_check_writes_the_same_bytes_on_any_threads_and_on_dask(scheduler):
    check = ["check", *QUICK, "--n-shuffles", "4", "--no-dispersion-models", "--no-calibrate"]
    run(*check, "--out", "one")
    run(*check, "--out", "dask", "--scheduler", scheduler)
    done = subprocess.run(
        [*PROGRAM, *check, "--out", "two", "--threads", "2", "--quiet"], capture_output=True
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    assert "report.html" in contents("one")
    assert contents("one") == contents("two") == contents("dask")


def test_the_work_goes_to_the_scheduler(scheduler):
    from distributed import Client, get_task_stream

    with Client(scheduler) as client, get_task_stream(client) as stream:
        run("smooth", *QUICK, "--no-calibrate", "--out", "out", "--scheduler", scheduler)
    assert {task["status"] for task in stream.data} == {"OK"}


def test_a_scheduler_that_does_not_answer_is_one_message(monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        outcome = run("smooth", *QUICK, "--out", "out", "--scheduler", address, status=2)
    assert outcome.stderr.startswith(f"Error: Cannot reach a Dask scheduler at {address}")
    assert not os.path.exists("out")


def test_every_option_of_read_counts_is_there():
    names = {parameter.name for parameter in main.commands["check"].params}
    assert set(inspect.signature(cf.read_counts).parameters) - names == {"paths"}


def test_version():
    assert run("--version").stdout == run("check", "--version").stdout
    assert run("--version").stdout == f"countfit {cf.__version__}\n"


@pytest.mark.parametrize(
    ("arguments", "culprit"),
    [
        (["absent.tsv"], "absent.tsv"),
        ([*TABLE, "--design", "~ conditon"], "conditon"),
        ([*TABLE, "--design", "~ I(open('made', 'w'))"], "A formula can use"),
        ([*TABLE, "--seed", "-1"], "--seed"),
        ([*TABLE, "--threads", "0"], "threads"),
        ([*TABLE, "--size-factors", "deseq"], "deseq"),
        ([*TABLE, "--scheduler", ""], "--scheduler"),
        (["absent.tsv", "--out", "in/counts.tsv"], "is a file"),
        (["absent.tsv", "--out", "in/counts.tsv/below"], "is a file"),
        (["absent.tsv", "--out", "x" * 300], "too long"),
    ],
)
def test_bad_input_is_one_message_and_leaves_nothing(arguments, culprit):
    outcome = run("smooth", "--out", "out", *arguments, status=2)
    assert outcome.stdout == ""
    assert len(outcome.stderr.splitlines()) == 1
    assert culprit in outcome.stderr
    assert os.listdir() == ["in"]


def test_inputs_are_never_replaced():
    before = contents("in")
    run("smooth", *QUICK, "--out", "in")
    assert before.items() < contents("in").items()
    again = ["regression", "in/feature_results.tsv", "--response", "n_resamples", "--out", "in"]
    assert "is an input" in run(*again, status=2).stderr
    os.remove("in/simulation.json")
    assert "counts.tsv is in the way" in run("simulate", "--out", "in", status=2).stderr
