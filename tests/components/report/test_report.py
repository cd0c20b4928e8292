"""The report in Chromium, and field names in the terminal."""

import io
import json
import re

import pytest
from playwright.sync_api import sync_playwright
from pypdf import PdfReader

from fscd.components.report import page as report
from fscd.pipeline import Result
from fscd.pipeline.cli import console
from fscd.schemas.results import Check, Interval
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
    return page.locator("#fields tbody tr:visible th.name").all_text_contents()


def rendered(browser, folder, metrics, selection, review=None, width=1200):
    (folder / "report.html").write_text(report.render(metrics, selection, None, review or {}))
    return opened(browser, f"file://{folder}/report.html", width)


def test_it_opens_offline_with_the_answer_first(browser, shop):
    page, metrics = opened(browser, f"file://{shop.report}"), shop.metrics
    assert page.inner_text("h1") == "Ready for an online test"
    assert page.inner_text("#outcome") == "Pushed as pre_ranker/1. It takes 8 of 9 fields."
    assert f"{metrics.finished:%Y-%m-%d}" in page.inner_text("header")
    cards = page.locator(".cards > div").all_inner_texts()
    assert [card.split("\n")[0] for card in cards] == [
        "Recall",
        "Time",
        "Feature cost saved",
        "GAUC",
    ]
    assert f"{metrics.recall.value:.1%}" in cards[0] and "shown rows only" in cards[0]
    assert f"▲ +{metrics.differences['two_tower']['gauc'].value:.4f}" in cards[3]
    assert "Costs were not measured" in page.inner_text("#unchecked")
    assert page.inner_text("#changes") == "No model was live before this run."
    images = page.evaluate("[...document.images].map(i => i.naturalWidth > 0 && /\\d/.test(i.alt))")
    assert images == [True] * 4
    [chosen] = page.locator("#frontier .kept input").evaluate_all("all => all.map(i => i.value)")
    assert json.loads(chosen.removeprefix("select: ")) == {"top_k": 8, "keep": shop.selected}


def test_the_fields_sort_and_filter(browser, shop):
    page, fields = opened(browser, f"file://{shop.report}"), shop.selection.fields
    assert names(page)[0] == max(fields, key=lambda field: field.gain).name
    page.click("#fields th:has-text('Field')")
    assert names(page) == sorted(names(page))
    page.click("#fields th:has-text('Cost')", click_count=2)
    cost = {field.name: field.cost for field in fields}
    assert [cost[name] for name in names(page)] == sorted(cost.values(), reverse=True)
    for typed, expected in [(" PRIC ", ["price"]), ("numeric", []), ("", names(page))]:
        page.fill("#filter", typed)
        assert names(page) == expected
    page.select_option("#verdict", "dropped")
    assert (names(page), page.inner_text("#shown")) == (["noise"], "1 of 9 fields")
    page.select_option("#verdict", "kept")
    page.select_option("#side", "user")
    assert set(names(page)) == {"age", "country", "history"}
    page.goto("about:blank")
    page.go_back()
    assert len(names(page)) == (3 if page.input_value("#side") else 9)


def test_a_leak_or_a_large_loss_is_not_called_ready(browser, shop, tmp_path):
    page = rendered(browser, tmp_path, shop.metrics, shop.selection, {"bid": "its AUC is 0.9"})
    assert page.inner_text("h1") == "Review before launch"
    assert "bid may not be known before the click" in page.inner_text("header")
    loss = {"ranker": {"auc": Interval(value=-0.05, low=-0.06, high=-0.04)}}
    page = rendered(browser, tmp_path, shop.metrics.but(differences=loss), shop.selection)
    assert "Its AUC is 0.050 below" in page.inner_text("header")
    assert page.inner_text("#models .loss") == "▼ −0.0500"


@pytest.mark.parametrize(
    ("changes", "method", "outcome"),
    [
        ({"status": "held"}, "gates", "Not pushed, since a rollback holds pre_ranker/1 live."),
        (
            {"status": "unchanged", "previous": "pre_ranker/1"},
            "gates",
            "Already live as pre_ranker/1.",
        ),
        ({}, "frozen", "8 of 9 fields, from a frozen list."),
        ({"blessed": False, "pre_ranker": None, "recall": None}, "gates", "Rejected, so nothing"),
    ],
    ids=["held", "unchanged", "frozen", "not finite"],
)
def test_each_state_says_what_happened(changes, method, outcome, browser, shop, tmp_path):
    page = rendered(
        browser, tmp_path, shop.metrics.but(**changes), shop.selection.but(method=method)
    )
    assert outcome in page.inner_text("#outcome")
    assert ("Nothing differs" in page.inner_text("#changes")) == ("previous" in changes)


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


@pytest.mark.parametrize("width", [390, 1200])
def test_a_rejected_run_of_a_thousand_fields_whose_names_stay_text(browser, shop, width, tmp_path):
    result, failed = hostile(shop), Check(name="missing rates", passed=False, detail=HOSTILE)
    metrics = result.metrics.but(blessed=False, checks=[failed])
    page = rendered(browser, tmp_path, metrics, result.selection, {HOSTILE: "why"}, width)
    assert page.evaluate("window.hacked") is None
    assert (page.inner_text("h1"), page.inner_text("#shown")) == (
        "Do not launch",
        "1000 of 1000 fields",
    )
    assert HOSTILE in names(page)

    scroller = page.locator("#fields").locator("..")
    scroller.evaluate("box => box.scrollTo(5000, 5000)")
    assert page.locator("#fields tbody th").first.bounding_box()["x"] >= 0, "names stay in view"
    page.locator("#fields th:has-text('Keep probability')").dispatch_event("click")
    assert scroller.evaluate("box => box.scrollTop") == 0


def test_every_field_and_column_is_printed(browser, shop, tmp_path):
    result = hostile(shop)
    selection = result.selection.but(fields=result.selection.fields[:246])
    page = rendered(browser, tmp_path, result.metrics, selection)
    printed = "".join(own.extract_text() for own in PdfReader(io.BytesIO(page.pdf())).pages)
    assert len(set(re.findall(r"field_(\d+)_", printed))) == 246 - 9
    assert "probability" in printed.rpartition("Reason")[2][:60]


def test_names_stay_text_in_the_terminal(shop, capsys):
    console.show(hostile(shop))
    shown = capsys.readouterr().out
    assert "\x1b" not in shown
    assert r"[bold]{{7*7}}\x1b[2J" in shown
