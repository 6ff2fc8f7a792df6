"""Every public function is documented in full, and the examples in docstrings are true."""

import doctest
import importlib
import inspect
import pkgutil
import re

import pytest
from matplotlib import pyplot

import countfit as cf

PUBLIC = {
    prefix + name: own
    for prefix, module in {"": cf, "plot.": cf.plot}.items()
    for name in module.__all__
    if inspect.isfunction(own := getattr(module, name))
}
EXAMPLES = [
    found
    for module in pkgutil.walk_packages(cf.__path__, "countfit.")
    for found in doctest.DocTestFinder().find(
        importlib.import_module(module.name), extraglobs={"cf": cf}
    )
    if found.examples
]


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_function_has_parameters_returns_and_examples(name):
    _, *parts = re.split(r"^(\w[\w ]*)\n-+\n", inspect.getdoc(PUBLIC[name]), flags=re.MULTILINE)
    sections = dict(zip(parts[::2], parts[1::2], strict=True))
    assert not {"Parameters", "Returns", "Examples"} - sections.keys()
    assert ">>>" in sections["Examples"]
    entries = re.findall(r"^[^\s:][^:\n]*", sections["Parameters"], re.MULTILINE)
    described = set(re.findall(r"\w+", " ".join(entries)))
    assert not inspect.signature(PUBLIC[name]).parameters.keys() - described


@pytest.mark.parametrize("example", EXAMPLES, ids=[example.name for example in EXAMPLES])
def test_an_example_gives_the_output_shown(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pyplot.switch_backend("agg")
    runner = doctest.DocTestRunner(
        verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS
    )
    report = []
    failed = runner.run(example, out=report.append).failed
    pyplot.close("all")
    assert not failed, "".join(report)
