import pytest
from click.testing import CliRunner

import countfit as cf
from countfit.cli import main


@pytest.fixture
def save(tmp_path):
    def save(content, name="counts.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


@pytest.fixture(params=["python", "command line"])
def read(request, tmp_path, monkeypatch):
    """``read_counts``, and the same through a command, which stops once it has read the table."""
    if request.param == "python":
        return cf.read_counts
    read_counts, tables = cf.read_counts, []

    def read_and_stop(*paths, **options):
        tables.append(read_counts(*paths, **options))
        raise SystemExit(0)

    def read(path, **options):
        arguments = ["smooth", str(path), "--design", "~ 1", "--out", str(tmp_path / "out")]
        for name, value in options.items():
            arguments += [f"--{name.replace('_', '-')}"] + [str(value)] * (value is not True)
        outcome = CliRunner().invoke(main, arguments, catch_exceptions=False)
        if outcome.exit_code == 2:
            raise cf.InputError(outcome.stderr)
        return tables.pop()

    monkeypatch.setattr(cf, "read_counts", read_and_stop)
    return read
