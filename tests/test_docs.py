"""Run the Python examples of each page, in order, in one namespace and an empty folder.

To redraw docs/images from the guide's examples: python tests/test_docs.py
"""

import os
import re
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pytest

from fasttree.device import current_device

ROOT = Path(__file__).resolve().parent.parent
GUIDE, IMAGES = ROOT / "docs" / "guide.md", ROOT / "docs" / "images"
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if BLOCK.search(page.read_text("utf-8"))
]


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
        assert shown == set(os.listdir(tmp_path)) == set(os.listdir(IMAGES))


if __name__ == "__main__":
    from PIL import Image

    IMAGES.mkdir(exist_ok=True)
    os.chdir(IMAGES)
    with matplotlib.rc_context({"savefig.dpi": 90}):
        run_page(GUIDE)
    for picture in IMAGES.glob("*.png"):  # A palette makes the files a third of the size.
        colours = Image.open(picture).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
        colours.save(picture, optimize=True)
