import pytest
from click.testing import CliRunner

import countfit as cf
from countfit.cli import main


@pytest.fixture(params=["python", "command line"])
def analyse(request, tmp_path):
    """Runs `rank` or `smooth` on files, in both ways. Bad input raises InputError in both."""

    def run(command, counts, sheet, design=None, **options):
        files = [str(tmp_path / name) for name in ("counts.tsv", "sheet.tsv", "out")]
        counts.to_csv(files[0], sep="\t", index_label="feature")
        sheet.to_csv(files[1], sep="\t", index_label="sample")
        options = {"threads": 1, "n_resamples": 19 if command == "smooth" else None, **options}
        if request.param == "python":
            function = getattr(cf, f"{command}_test")
            return function(files[0], design, metadata=files[1], rng=0, **options)
        words = [command, files[0], "-m", files[1], "-o", files[2]]
        for name, value in {"design": design, **options}.items():
            flag = name.replace("_", "-")
            if isinstance(value, bool):
                words.append(f"--{flag}" if value else f"--no-{flag}")
            elif value is not None:
                words += [f"--{flag}", *map(str, value if isinstance(value, tuple) else [value])]
        outcome = CliRunner().invoke(main, words, catch_exceptions=False)
        if outcome.exit_code == 2:
            raise cf.InputError(outcome.stderr)
        assert outcome.exit_code == 0, outcome.output
        return cf.load(files[2])

    return run
