"""Check the manual: its examples run, its links lead somewhere, and its API reference is current.

The Python examples of each page run in order, in one namespace and an empty folder.
To redraw docs/images from the guide's examples: python tests/test_docs.py
"""

import ast
import inspect
import os
import re
import runpy
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pytest
from numpydoc.docscrape import NumpyDocString
from sklearn.base import BaseEstimator

from fasttree.device import current_device

ROOT = Path(__file__).resolve().parent.parent
GUIDE = ROOT / "docs" / "guide.md"
IMAGES = ROOT / "docs" / "images"
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
MANUAL = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
MANUAL += sorted(ROOT.glob("bench/*.md"))
PAGES = [page for page in MANUAL if BLOCK.search(page.read_text("utf-8"))]
MAKE_API = runpy.run_path(str(ROOT / "docs" / "make_api.py"))
API_ENTRIES = [entry for entries in MAKE_API["entries_by_section"]().values() for entry in entries]
# A name, or several, and then a column that is aligned with spaces.
ALIGNED_ROW = re.compile(r'^[\w".]+(, [\w".]+)*  +\S', re.MULTILINE)


def run_page(page):
    matplotlib.use("agg")
    text = page.read_text("utf-8")
    namespace = {"__name__": "__main__"}
    try:
        for block in BLOCK.finditer(text):
            # Blank lines in front, so that a traceback gives the page's line numbers.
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
    for package in ("dtreeviz", "mapie", "onnxruntime", "skl2onnx"):
        if re.search(f"(import|from) {package}", page.read_text("utf-8")):
            pytest.importorskip(package, exc_type=ImportError)
    monkeypatch.chdir(tmp_path)
    run_page(page)
    if page == GUIDE:
        shown = set(re.findall(r"\]\(images/(.+?)\)", page.read_text("utf-8")))
        assert shown == set(os.listdir(tmp_path)) <= set(os.listdir(IMAGES))


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """Return the anchors that GitHub gives a page's headings."""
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
    _, _, contents = prose(ROOT / "README.md").partition("## Documentation")
    listed = re.findall(r"^\| \[.+?\]\((.+?)\)", contents, re.MULTILINE)
    assert {ROOT / name for name in listed} == set(ROOT.glob("docs/*.md"))


def test_the_api_reference_is_current():
    is_current = MAKE_API["PAGE"].read_text("utf-8") == MAKE_API["make_page"]()
    assert is_current, "Run: python docs/make_api.py"


def names_in_section(docstring, section):
    items = NumpyDocString(inspect.cleandoc(docstring))[section]
    return [name.lstrip("*") for item in items for name in item.name.split(", ")]


@pytest.mark.parametrize(
    "entry",
    [entry for entry in API_ENTRIES if entry.parameters is not None],
    ids=lambda entry: entry.heading,
)
def test_the_documented_parameters_are_those_of_the_signature(entry):
    documented = names_in_section(entry.docstring, "Parameters")
    assert sorted(documented) == sorted(parameter.name for parameter in entry.parameters)


def docstrings_in(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            yield getattr(node, "lineno", 1), ast.get_docstring(node) or ""


def test_docstrings_use_numpydoc_sections_and_not_aligned_tables():
    """A drawing or a table that is no list of names passes if it is indented."""
    tables = [
        f"{path.relative_to(ROOT)}:{line}"
        for folder in ("fasttree", "kernels")
        for path in sorted((ROOT / folder).rglob("*.py"))
        for line, docstring in docstrings_in(path)
        if ALIGNED_ROW.search(docstring)
    ]
    assert not tables, "\n".join(tables)


@pytest.mark.parametrize("cls", MAKE_API["ESTIMATORS"], ids=lambda cls: cls.__name__)
def test_all_of_an_estimator_is_described(cls):
    rows = [[0.0], [1.0]] * 10
    model = cls(backend="reference", random_state=0)
    if hasattr(model, "oob_score"):
        model.set_params(n_estimators=20, bootstrap=True, oob_score=True)
    model.fit(rows, [0, 1] * 10)
    in_help = names_in_section(cls.__doc__, "Parameters")
    in_help += names_in_section(cls.__doc__, "Attributes")
    properties = {name for name in dir(cls) if isinstance(getattr(cls, name, None), property)}
    public = {name for name in vars(model) if not name.startswith("_")}
    assert set(in_help) - properties - {"feature_names_in_"} == public
    in_page = re.findall(r"^#+ `\w+\.(\w+)", prose(ROOT / "docs" / "api.md"), re.MULTILINE)
    members = set(dir(cls)) - set(dir(BaseEstimator)) - set(in_page)
    assert not [name for name in members if not re.fullmatch(r"_.*|set_\w+_request", name)]


if __name__ == "__main__":
    from PIL import Image

    IMAGES.mkdir(exist_ok=True)
    os.chdir(IMAGES)
    with matplotlib.rc_context({"savefig.dpi": 90}):
        run_page(GUIDE)
    for picture in IMAGES.glob("*.png"):  # A palette makes the files a third of the size.
        colours = Image.open(picture).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
        colours.save(picture, optimize=True)
