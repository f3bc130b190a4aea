"""The page in a real browser."""

import re
import shutil

import pytest

from hangdoctor.render.html import render
from tests.support import reports

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a report, and checks afterwards that it loaded nothing else and that the browser had no complaint."""
    file, requests, complaints = tmp_path / "report.html", [], []
    page = browser.new_page()
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))

    def show(report):
        file.write_text(render(report), encoding="utf-8")
        page.goto(file.as_uri())
        return page

    yield show
    page.close()
    assert (requests, complaints) == ([file.as_uri()], [])


def test_it_shows_the_verdict_graph_timeline_and_source(visit):
    page = visit(reports.deadlock())
    assert page.locator("#verdict").inner_text() == "hang"
    assert page.locator("#graph .box").count() == 3 and page.locator("#graph .arrow").count() == 2
    assert re.search("train.py:9.*root cause", page.locator("#graph .cause").text_content(), re.DOTALL)
    assert page.locator("#timeline circle").count() == 4 and page.locator("#timeline .stalled").is_visible()
    assert page.locator("#source .marked").inner_text().strip() == "with dataset.index_lock:"


def test_library_frames_and_idle_threads_unfold(visit):
    page = visit(reports.deadlock())
    for fold, content in (("3 more library frames", "_try_get_data"), ("16 idle threads", "16 feeder threads")):
        assert page.get_by_text(content).is_hidden()
        page.get_by_text(fold).click()
        assert page.get_by_text(content).is_visible()


def luminance(colour):
    channels = [int(value) / 255 for value in re.findall(r"\d+", colour)[:3]]
    linear = [value / 12.92 if value <= 0.04045 else ((value + 0.055) / 1.055) ** 2.4 for value in channels]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_all_text_stands_out_from_the_page(visit, scheme):
    page = visit(reports.deadlock())
    page.emulate_media(color_scheme=scheme)
    paper = luminance(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    inks = page.locator("body *:not(svg *), text:not(.flag), tspan").evaluate_all(
        "all => all.map(one => getComputedStyle(one)[one instanceof SVGElement ? 'fill' : 'color'])"
    )
    assert (paper > 0.5) == (scheme == "light")
    assert all((max(ink, paper) + 0.05) / (min(ink, paper) + 0.05) >= 4.5 for ink in map(luminance, set(inks)))


def test_500_processes_fit_a_few_screens_and_none_is_lost(visit):
    page = visit(reports.crowd())
    assert page.evaluate("document.documentElement.scrollHeight") < 3500
    assert page.locator("#graph .box").count() == 4 and "rank 499" in page.locator("#graph .cause").text_content()
    assert page.locator(".stack").count() == 500
    assert "root cause" not in page.locator("main").text_content()


def test_long_and_awkward_names_stay_text_inside_their_boxes(visit):
    name = "<script>alert(1)</script><img src=x>" * 8
    page = visit(reports.filled_with(name))
    page.set_viewport_size({"width": 420, "height": 800})
    assert page.locator("h1").inner_text() == name and page.locator("script, img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 420
    assert page.locator("#graph g").evaluate_all(
        "all => all.map(box => box.getBBox().width - box.querySelector('rect').getBBox().width)"
    ) == [0, 0]
