"""The examples of the docstrings, the guide and the README run, and print what they show."""

import doctest
import re
import runpy
from pathlib import Path

import pytest
import siftload

PACKAGE = Path(__file__).parent.parent
DOCSTRINGS = [
    test
    for name in siftload.__all__
    if callable(member := getattr(siftload, name))
    for test in doctest.DocTestFinder().find(member, name, globs={"siftload": siftload})
    if test.examples
]


def blocks(page):
    return re.findall(r"^```(\w+) ?(\S*)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def assert_passes(test):
    outcome = doctest.DocTestRunner().run(test)
    assert outcome.attempted and not outcome.failed


def test_each_function_has_an_example():
    names = {test.name for test in DOCSTRINGS}
    assert names >= {name for name in siftload.__all__ if name.islower() and name[0] != "_"}


@pytest.mark.parametrize("test", DOCSTRINGS, ids=lambda test: test.name)
def test_docstring(test):
    assert_passes(test)


def test_guide():
    sessions = []
    for language, name, text in blocks(PACKAGE / "../../docs/guides/python.md"):
        if language == "pycon":
            sessions.append(text)
        else:
            Path(name).write_text(text)
    assert_passes(doctest.DocTestParser().get_doctest("\n".join(sessions), {}, "guide", None, 0))


def test_readme():
    [(_, _, program)] = blocks(PACKAGE / "README.md")
    Path("readme.py").write_text(program)
    runpy.run_path("readme.py")
    ids = siftload.read("out/products").collect().column("brand_id").to_list()
    assert ids == [1, 2, 1000000000]
