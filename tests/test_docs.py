"""The manual is true: its examples run, and its links lead somewhere."""

import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

import examples
import pytest

ROOT = Path(__file__).resolve().parent.parent
MANUAL = sorted((ROOT / "docs").glob("*.md"))
PAGES = [*sorted(ROOT.glob("*.md")), *MANUAL]


def text_of(page):
    return page.read_text(encoding="utf-8")


def anchors_of(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", examples.FENCE.sub("", text_of(page)), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=[page.stem for page in pages])


@pytest.mark.posix
@each([page for page in PAGES if examples.blocks_of(text_of(page))])
def test_examples_run(page, tmp_path):
    assert len(examples.run(text_of(page), tmp_path)) == len(examples.blocks_of(text_of(page)))


@pytest.mark.posix
def test_each_example_gets_its_own_output(tmp_path):
    blocks = [("python", "x = 2\nprint(x)"), ("bash", "false"), ("sh", "echo a"), ("python", "x")]
    page = "\n".join(f"```{language}\n{code}\n```" for language, code in blocks)
    assert [output.text for output in examples.run(page, tmp_path)] == ["2", "a", ""]


@pytest.mark.posix
@pytest.mark.parametrize(
    "page", ["```sh\nfalse\ntrue\n```", "```python\n1 / 0\n```", "```sh\ntrue\n```\nVerdict: good"]
)
def test_a_broken_example_is_noticed(page, tmp_path):
    with pytest.raises(examples.BrokenExampleError):
        examples.run(page, tmp_path)


@each(PAGES)
def test_links_and_images_resolve(page):
    prose = re.sub(r"`[^`\n]*`", "", examples.FENCE.sub("", text_of(page)))
    broken = []
    for link in re.findall(r'(?:\]\(|(?:src|href)=")([^)"\s]+)', prose):
        url = urlsplit(link)
        target = page.parent / unquote(url.path) if url.path else page
        if not url.scheme and (
            not target.exists() or (url.fragment and url.fragment not in anchors_of(target))
        ):
            broken.append(link)
    assert not broken


def test_the_index_lists_every_page():
    listed = re.findall(r"^- \[.*?\]\((.*?)\)", text_of(ROOT / "docs/index.md"), re.MULTILINE)
    assert not {page.name for page in MANUAL} - {"index.md", *listed}
