"""Runs the examples of a page, for the tests and for the site.

Blocks fenced as ``python`` or ``sh`` are run, in order, in an empty folder for each page. Those
that cannot run here (installing, Slurm, a user's own files) are fenced as ``py`` or ``bash``.
"""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
_END_OF_BLOCK = "\x1e"


class Output(NamedTuple):
    text: str
    figures: list[Path]


class BrokenExampleError(Exception):
    pass


def blocks_of(text: str) -> list[re.Match[str]]:
    return [block for block in FENCE.finditer(text) if block[2] in ("python", "sh")]


def run(text: str, folder: Path) -> list[Output]:
    """What each block prints and draws. A verdict that the page quotes must be among it."""
    tools, work = folder / "bin", folder / "work"
    tools.mkdir()
    work.mkdir()
    for name, arguments in {"countfit": "-m countfit", "python": ""}.items():
        command = f'#!/bin/sh\nexec {shlex.quote(sys.executable)} {arguments} "$@"\n'
        (tools / name).write_text(command)
        (tools / name).chmod(0o755)
    (folder / "page.py").write_text(_program(text, folder), encoding="utf-8")
    (folder / "examples.py").symlink_to(Path(__file__).resolve())
    path = f"{tools}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        [sys.executable, folder / "page.py"],
        cwd=work,
        env={**os.environ, "PATH": path, "MPLBACKEND": "agg", "PYTHONUTF8": "1"},
        capture_output=True,
        encoding="utf-8",
        timeout=900,
    )
    if done.returncode or "Traceback" in done.stderr:
        raise BrokenExampleError(done.stderr)
    for verdict in re.findall(r"^Verdict: \w+$", text, re.MULTILINE):
        if verdict not in done.stdout:
            raise BrokenExampleError(f"No example prints {verdict!r}.")
    return [
        Output(printed.strip("\n"), sorted(folder.glob(f"figure-{number}-*.png")))
        for number, printed in enumerate(done.stdout.split(_END_OF_BLOCK)[:-1])
    ]


def _program(text: str, folder: Path) -> str:
    """One Python program of all the examples, each on the lines that it has in the page."""
    lines = [""] * (text.count("\n") + 1)
    for number, block in enumerate(blocks_of(text)):
        indent, language, code = block.groups()
        first = text.count("\n", 0, block.start(3))
        own = [line.removeprefix(indent) for line in code.splitlines()]
        if language == "sh":
            command = ["sh", "-ec", "\n".join(own)]
            lines[first] = f"__import__('subprocess').run({command!r}, check=True)"
        else:
            lines[first : first + len(own)] = own
        end = f"__import__('examples').end_block({str(folder)!r}, {number})"
        lines[first + len(own)] = f"if __name__ == '__main__': {end}"
    return "\n".join(lines)


def end_block(folder: str, number: int) -> None:
    """Called by that program."""
    print(end=_END_OF_BLOCK, flush=True)
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        for figure in pyplot.get_fignums():
            pyplot.figure(figure).savefig(Path(folder, f"figure-{number}-{figure}.png"), dpi=130)
        pyplot.close("all")
