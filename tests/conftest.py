import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent


@pytest.fixture(scope="session")
def shared():
    """The folder of public tables and real files, which are not part of the project."""
    folder = Path(os.environ.get("COUNTFIT_SHARED", ROOT.parent / "shared")).resolve()
    if not (folder / "data").is_dir():
        pytest.skip("the public tables are absent: set COUNTFIT_SHARED to their folder")
    return folder


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI a skip is a failure."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"skipped in CI: {report.longrepr}"
    return report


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
