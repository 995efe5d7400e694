import os
import shutil

import pytest
import sklearn
from sklearn.pipeline import make_pipeline

from fasttree import DecisionTreeClassifier, RandomForestClassifier
from tests.support.odd_tables import (
    ODD_FEATURE,
    ODD_LEVEL,
    SHOWN_CLASSES,
    bushy_tree,
    chain,
    odd_tree,
)

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)
COUNT_VISIBLE = (
    "return [...document.querySelectorAll('.ft-row')].filter(r => r.checkVisibility()).length"
)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    webdriver = pytest.importorskip("selenium.webdriver")
    binary = shutil.which("chromium")
    driver = shutil.which("chromedriver")
    if not (binary and driver):
        pytest.skip("Chromium and its driver are not installed")
    options = webdriver.ChromeOptions()
    options.binary_location = binary
    for flag in [*FLAGS.split(), f"--user-data-dir={tmp_path_factory.mktemp('profile')}"]:
        options.add_argument(flag)
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened


@pytest.fixture
def visit(browser, tmp_path):
    def load(text):
        (tmp_path / "page.html").write_text(text, "utf-8")
        browser.get((tmp_path / "page.html").as_uri())
        return browser

    return load


def test_nodes_fold(visit):
    model, X = bushy_tree()
    page = visit(model.to_html(highlight=X.iloc[0]))
    marked = page.execute_script(COUNT_VISIBLE.replace(".ft-row", ".ft-path"))
    assert marked == len(model.explain(X.iloc[0]).path)
    assert marked < page.execute_script(COUNT_VISIBLE) < 60
    for selector, expected in [("#unfold", model.tree_.node_count), ("#fold", 1), ("summary", 3)]:
        page.find_element("css selector", selector).click()
        assert page.execute_script(COUNT_VISIBLE) == expected
    assert page.execute_script("return performance.getEntriesByType('resource')") == []
    assert page.get_log("browser") == []


def test_a_notebooks_page_is_left_alone_and_names_stay_text(visit):
    model = odd_tree()
    outputs = (model, model, model.rules(), model.explain([0, ODD_LEVEL]))
    rest = '<details id="after" open><summary class="ft-row"><b>after</b></summary></details>'
    read_style = (
        "const row = document.querySelector('#after>summary'), style = getComputedStyle(row);"
        "return [row.parentNode.parentNode.tagName, style.display, style.font, style.padding]"
    )
    before = visit(rest).execute_script(read_style)
    page = visit(
        "<meta charset=utf-8>" + "".join(output._repr_html_() for output in outputs) + rest
    )
    assert page.execute_script(read_style) == before
    assert page.execute_script("return document.querySelectorAll('script, [id]').length") == 1
    shown = page.find_element("css selector", ".fasttree-tree").text
    for name in (ODD_FEATURE, ODD_LEVEL, *SHOWN_CLASSES):
        assert name in shown


def test_only_a_fitted_tree_shows_its_nodes():
    X = [[0], [1]]
    y = [0, 1]
    tree = DecisionTreeClassifier().fit(X, y)
    assert tree._repr_mimebundle_() == {"text/plain": repr(tree), "text/html": tree._repr_html_()}
    assert "fasttree-tree" in tree._repr_html_()
    forest = RandomForestClassifier(2, backend="reference").fit(X, y)
    for other in (DecisionTreeClassifier(), make_pipeline(tree), forest):
        for text in (other._repr_html_(), other._repr_mimebundle_()["text/html"]):
            assert "sk-top-container" in text
            assert "fasttree-tree" not in text
    with sklearn.config_context(display="text"):
        assert not hasattr(tree, "_repr_html_")
        assert list(tree._repr_mimebundle_()) == ["text/plain"]


def test_large_trees_are_cut_and_say_so(tmp_path):
    model = chain()[0]
    text = model._repr_html_()
    assert len(text) < 150_000
    assert "1,101 leaves, depth 1100, shown to depth 127" in text
    assert model.to_html(tmp_path / "tree.html") is None
    assert "shown to depth 400" in (tmp_path / "tree.html").read_text("utf-8")
    assert model.to_html(max_depth=2).count('class="ft-row"') == 5
