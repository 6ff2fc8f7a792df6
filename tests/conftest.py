import os
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
# The stages that resample nothing, and the example of each public function.
QUICK = {"io", "data", "design", "model", "test_docstrings.py"}


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="run the quick subset of the tests")
    parser.addoption("--no-skips", action="store_true", help="count a skipped test as failed")


def pytest_ignore_collect(collection_path, config):
    if config.getoption("quick") and collection_path.parent == ROOT / "tests":
        return collection_path.name not in QUICK or None


def pytest_collection_modifyitems(config, items):
    if config.getoption("quick"):
        items[:] = [item for item in items if "shared" not in item.fixturenames]


def pytest_runtest_setup(item):
    if sys.platform == "win32" and item.get_closest_marker("posix"):
        pytest.skip("it needs a POSIX system")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("no_skips"):
        report.outcome = "failed"
        report.longrepr = f"skipped, with --no-skips: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def shared():
    """The folder of public tables and real files, which are not part of the project."""
    folder = Path(os.environ.get("COUNTFIT_SHARED", ROOT.parent / "shared")).resolve()
    if not (folder / "data").is_dir():
        pytest.skip("the public tables are absent: set COUNTFIT_SHARED to their folder")
    return folder


@pytest.fixture(scope="session")
def start_cluster(tmp_path_factory):
    """Starts a Dask scheduler on loopback with single-thread worker processes: a context manager.

    The cluster has `scheduler_address`, and `workers`, which a test of its own may kill.
    """
    from distributed import LocalCluster

    def start(n_workers=2):
        return LocalCluster(
            n_workers=n_workers,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            local_directory=str(tmp_path_factory.mktemp("dask")),
        )

    return start


@pytest.fixture(scope="session")
def scheduler(start_cluster):
    """The address of a shared Dask scheduler with two workers."""
    with start_cluster() as cluster:
        yield cluster.scheduler_address
