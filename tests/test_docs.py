"""Check the manual: its examples run, its links lead somewhere, and its API reference is current.

The Python examples of each page run in order, in one namespace and an empty folder.
To redraw docs/images from the guide's examples: python tests/test_docs.py
"""

import inspect
import os
import re
import runpy
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pytest
from sklearn.base import BaseEstimator

import fasttree
from fasttree.device import current_device
from fasttree.estimators.saving import HOMES

ROOT = Path(__file__).resolve().parent.parent
GUIDE, IMAGES = ROOT / "docs" / "guide.md", ROOT / "docs" / "images"
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
MANUAL = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = [page for page in MANUAL if BLOCK.search(page.read_text("utf-8"))]


def run_page(page):
    matplotlib.use("agg")
    text, namespace = page.read_text("utf-8"), {"__name__": "__main__"}
    try:
        for block in BLOCK.finditer(text):
            # Blank lines in front, so that a traceback gives the page's own line numbers.
            source = "\n" * text.count("\n", 0, block.start(1)) + block[1]
            exec(compile(source, str(page), "exec"), namespace)
    finally:
        plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    if any(re.search("cupy|cuda", code) for code in BLOCK.findall(page.read_text("utf-8"))):
        try:
            current_device()
        except (ImportError, RuntimeError):
            pytest.skip("This page needs a GPU.")
    monkeypatch.chdir(tmp_path)
    run_page(page)
    if page == GUIDE:
        shown = set(re.findall(r"\]\(images/(.+?)\)", page.read_text("utf-8")))
        assert shown == set(os.listdir(tmp_path)) <= set(os.listdir(IMAGES))


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """Those that GitHub gives the headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", MANUAL, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)(\S+?)\)", prose(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.+?\]\((.+?)\)", prose(ROOT / "README.md"), re.MULTILINE)
    assert {ROOT / name for name in listed} == set(ROOT.glob("docs/*.md"))


def test_the_api_reference_is_current():
    script = runpy.run_path(str(ROOT / "docs" / "make_api.py"))
    is_current = script["PAGE"].read_text("utf-8") == script["make_page"]()
    assert is_current, "Run: python docs/make_api.py"


@pytest.mark.parametrize("name", HOMES)
def test_all_of_an_estimator_is_described(name):
    rows = [[0.0], [1.0]] * 10
    model = getattr(fasttree, name)(backend="reference", random_state=0)
    if hasattr(model, "oob_score"):
        model.set_params(n_estimators=20, bootstrap=True, oob_score=True)
    model.fit(rows, [0, 1] * 10)
    in_help = set(re.findall(r"^(\w+)  ", inspect.getdoc(model), re.MULTILINE))
    assert in_help - {"feature_names_in_"} == {own for own in vars(model) if own[0] != "_"}
    in_page = re.findall(r"^#+ `\w+\.(\w+)", prose(ROOT / "docs" / "api.md"), re.MULTILINE)
    members = set(dir(type(model))) - set(dir(BaseEstimator)) - set(in_page)
    assert not [own for own in members if not re.fullmatch(r"_.*|set_\w+_request", own)]


if __name__ == "__main__":
    from PIL import Image

    IMAGES.mkdir(exist_ok=True)
    os.chdir(IMAGES)
    with matplotlib.rc_context({"savefig.dpi": 90}):
        run_page(GUIDE)
    for picture in IMAGES.glob("*.png"):  # A palette makes the files a third of the size.
        colours = Image.open(picture).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
        colours.save(picture, optimize=True)
