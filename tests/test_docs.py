"""The manual is true: its examples run, and its links lead somewhere.

Blocks fenced as ``python`` or ``sh`` are run, in order, in an empty folder for each page. Those
that cannot run here (installing, Slurm, a user's own files) are fenced as ``py`` or ``bash``.
"""

import inspect
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

import countfit as cf

ROOT = Path(__file__).resolve().parent.parent
PAGES = [*ROOT.glob("*.md"), *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)


def text_of(page):
    return page.read_text(encoding="utf-8")


def program_of(text):
    """One Python program of all the examples, each on the lines that it has in the page."""
    lines = [""] * text.count("\n")
    for block in FENCE.finditer(text):
        indent, language, code = block.groups()
        first = text.count("\n", 0, block.start(3))
        own = [line.removeprefix(indent) for line in code.splitlines()]
        if language == "sh":
            command = ["sh", "-ec", "\n".join(own)]
            lines[first] = f"__import__('subprocess').run({command!r}, check=True)"
        elif language == "python":
            lines[first : first + len(own)] = own
    return "\n".join(lines)


def run(text, folder):
    tools, work = folder / "bin", folder / "work"
    tools.mkdir()
    work.mkdir()
    for name, arguments in {"countfit": "-m countfit", "python": ""}.items():
        (tools / name).write_text(
            f'#!/bin/sh\nexec {shlex.quote(sys.executable)} {arguments} "$@"\n'
        )
        (tools / name).chmod(0o755)
    (folder / "page.py").write_text(program_of(text), encoding="utf-8")
    path = f"{tools}{os.pathsep}{os.environ['PATH']}"
    return subprocess.run(
        [sys.executable, folder / "page.py"],
        cwd=work,
        env={**os.environ, "PATH": path, "MPLBACKEND": "agg", "PYTHONUTF8": "1"},
        capture_output=True,
        encoding="utf-8",
        timeout=900,
    )


def anchors_of(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", text_of(page)), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=[page.stem for page in pages])


@each([page for page in PAGES if program_of(text_of(page)).strip()])
def test_examples_run_and_give_the_verdicts_shown(page, tmp_path):
    done = run(text_of(page), tmp_path)
    assert done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr
    for verdict in re.findall(r"^Verdict: \w+$", text_of(page), re.MULTILINE):
        assert verdict in done.stdout


@pytest.mark.parametrize(
    ("language", "code", "fails"),
    [("sh", "false\ntrue", True), ("python", "1 / 0", True), ("bash", "false", False)],
)
def test_a_broken_example_is_noticed(language, code, fails, tmp_path):
    assert bool(run(f"Text\n\n```{language}\n{code}\n```\n", tmp_path).returncode) == fails


@each(PAGES)
def test_links_and_images_resolve(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", text_of(page)))
    broken = []
    for link in re.findall(r'(?:\]\(|(?:src|href)=")([^)"\s]+)', prose):
        url = urlsplit(link)
        target = page.parent / unquote(url.path) if url.path else page
        if not url.scheme and (
            not target.exists() or (url.fragment and url.fragment not in anchors_of(target))
        ):
            broken.append(link)
    assert not broken


def test_the_api_page_names_every_export_and_argument():
    code = " ".join(re.findall(r"`([^`\n]+)`", text_of(ROOT / "docs" / "api.md")))
    names = {*cf.__all__, *cf.Options.__annotations__}
    for name in set(cf.__all__) - {"read_counts"}:  # its options are in input-formats.md
        if inspect.isfunction(function := getattr(cf, name)):
            names |= inspect.signature(function).parameters.keys() - {"options"}
    assert not names - set(re.findall(r"\w+", code))
