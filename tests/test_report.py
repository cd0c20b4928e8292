"""The report in Chromium, and field names in the terminal."""

import pytest
from playwright.sync_api import sync_playwright

from fscd.components.report import page as report
from fscd.pipeline import Result
from fscd.pipeline.cli import console
from fscd.schemas.results import Check
from tests import support

HOSTILE = "</td><script>window.hacked = 1</script><img src=x onerror='window.hacked = 1'>"
HOSTILE += "[bold]{{7*7}}\x1b[2J"
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
]


@pytest.fixture(scope="module")
def browser():
    chromium = support.program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


def opened(browser, url, width=1200):
    page, faults = browser.new_page(viewport={"width": width, "height": 900}, offline=True), []
    page.on("pageerror", faults.append)
    page.on(
        "request",
        lambda request: request.url.startswith(("data:", url)) or faults.append(request.url),
    )
    page.goto(url)
    assert not faults
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    return page


def names(page):
    return page.locator("#fields tbody tr:visible td.name").all_text_contents()


def test_it_opens_offline_with_the_answer_first_and_a_table_that_sorts_and_filters(browser, shop):
    page = opened(browser, f"file://{shop.report}")
    assert page.inner_text("h1").startswith("8 of 9 fields")
    assert page.inner_text(".verdict") == "Blessed"
    assert f"{shop.metrics.pre_ranker.gauc:.4f}" in page.inner_text(".cards")
    assert f"{abs(shop.metrics.differences['ranker']['auc'].low):.4f} to" in page.inner_text(
        ".cards"
    )
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 4

    assert names(page) == [field.name for field in shop.selection.fields]
    page.click("#fields th:has-text('Field')")
    assert names(page) == sorted(names(page))
    page.click("#fields th:has-text('Cost')", click_count=2)
    cost = {field.name: field.cost for field in shop.selection.fields}
    assert [cost[name] for name in names(page)] == sorted(cost.values(), reverse=True)
    page.fill("#filter", "PRIC")
    assert (names(page), page.inner_text("#shown")) == (["price"], "1 of 9 fields")
    page.fill("#filter", "")
    page.select_option("#verdict", "forced out")
    assert names(page) == ["noise"]


def hostile(shop):
    """The run with 1,000 fields, one of them kept and named to do harm."""
    first, *rest = shop.selection.fields
    more = [
        rest[-1].but(
            name=f"field_{i}_{'x' * (i % 80)}", rank=10 + i, reason=f"covered by {HOSTILE}"
        )
        for i in range(991)
    ]
    selected = [HOSTILE if name == first.name else name for name in shop.selected]
    selection = shop.selection.but(
        fields=[first.but(name=HOSTILE), *rest, *more], selected=selected
    )
    data = shop.metrics.data.but(
        rates=shop.metrics.data.rates | {HOSTILE: shop.metrics.data.rates[first.name]}
    )
    return Result(
        shop.output, selection, shop.metrics.but(data=data, notes=[HOSTILE], changes=[HOSTILE])
    )


@pytest.mark.parametrize("width", [400, 1200])
def test_a_rejected_run_of_a_thousand_fields_whose_names_stay_text(browser, shop, width, tmp_path):
    result = hostile(shop)
    metrics = result.metrics.but(
        blessed=False, checks=[Check(name="missing rates", passed=False, detail=HOSTILE)]
    )
    (tmp_path / "report.html").write_text(
        report.render(metrics, result.selection, None, {HOSTILE: "why"})
    )
    page = opened(browser, f"file://{tmp_path}/report.html", width)
    assert page.evaluate("window.hacked") is None
    assert (page.inner_text(".verdict"), page.inner_text("#shown")) == (
        "Rejected",
        "1000 of 1000 fields",
    )
    assert names(page)[0] == HOSTILE


def test_names_stay_text_in_the_terminal(shop, capsys):
    console.show(hostile(shop))
    shown = capsys.readouterr().out
    assert "\x1b" not in shown
    assert r"[bold]{{7*7}}\x1b[2J" in shown
