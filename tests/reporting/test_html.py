"""The HTML report, in a real browser."""

import math
import shutil
from dataclasses import replace

import pytest
from helpers.reports import DUPLICATES, GIVEAWAY, SCALER, BlockResult, make_audit_report, make_report_with_text
from playwright.sync_api import sync_playwright

from leaktight.reporting import (
    Axis,
    BarChart,
    Command,
    Estimate,
    Histogram,
    IntervalPlot,
    ScatterPlot,
    Span,
    SpanChart,
    Table,
)

OFFLINE_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
DAY = 86_400
FIGURES = [
    BarChart("Bars", ["a", "b"], {"no": [0.25, 0.9], "yes": [0.75, 0.1]}, axis=Axis("Fraction", "fraction")),
    IntervalPlot("Intervals", [Estimate("leaky", 0.9, is_leaky=True), Estimate("honest", 0.7, (0.6, 0.8))]),
    ScatterPlot("Scatter", {"rows": [(0, 0), (5e6, 4e6)]}, has_diagonal=True),
    Histogram("Histogram", [0, 400 * DAY, 900 * DAY], {"test": [1, 3]}, axis=Axis("When", "date")),
    SpanChart("Lanes", {"fold 1": [Span(0, 8, "train"), Span(8, 10, "test")]}),
]
REPORT = make_audit_report(GIVEAWAY, DUPLICATES, SCALER, figure_builder=lambda: [FIGURES])
# The minimum contrast ratio of any text against its background, as WCAG 2 defines it.
MIN_CONTRAST_SCRIPT = """() => {
  const pixel = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
  const luminance = (...layers) => {
    for (const colour of layers) { pixel.fillStyle = colour; pixel.fillRect(0, 0, 1, 1); }
    const [r, g, b] = [...pixel.getImageData(0, 0, 1, 1).data].map(c => c / 255)
      .map(c => c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = e =>
    e ? [...behind(e.parentElement), getComputedStyle(e).backgroundColor] : ["white"];
  return Math.min(...[...document.querySelectorAll(".report *")].filter(e => e.innerText).map(e => {
    const ratio = luminance(getComputedStyle(e).color) / luminance(...behind(e));
    return Math.max(ratio, 1 / ratio);
  }));
}"""


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        pytest.skip("there is no `chromium` on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=OFFLINE_FLAGS)


@pytest.fixture
def page(browser, tmp_path):
    """Yield a browser page, and assert afterwards that it made no request and logged no error."""
    context = browser.new_context(offline=True, viewport={"width": 1280, "height": 720})
    page = context.new_page()
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    context.close()
    assert set(requests) <= {(tmp_path / "report.html").as_uri()}
    assert errors == []


@pytest.fixture
def open_report(page, tmp_path):
    def open_report(result):
        result.write_html(tmp_path / "report.html")
        page.goto((tmp_path / "report.html").as_uri())
        return page

    return open_report


def test_first_screen_has_answer_score_and_next_step(open_report):
    screen = open_report(REPORT).locator("[data-test=first-screen]")
    text = " ".join(screen.inner_text().split())
    for expected in (
        "trusted? Not as it stands",
        "Honest score 0.84",
        "leaktight split visits.csv",
    ):
        assert expected in text
    box = screen.bounding_box()
    assert box["y"] + box["height"] <= 720


def test_trailing_command_is_on_first_screen(open_report):
    page = open_report(BlockResult([Table(["a"], [["b"]]), Command("Next", "leaktight audit")]))
    assert page.locator("h1").inner_text() == "It went well."
    assert "leaktight audit" in page.locator("[data-test=first-screen]").inner_text()


def test_figures_are_inside_their_finding(open_report):
    findings = open_report(REPORT).locator("[data-test=finding]").all()
    assert [finding.locator("[data-test=figure]").count() for finding in findings] == [5, 0, 0]
    assert findings[2].locator("mark").first.inner_text() == "scaler.fit_transform(X)"


def test_figures_are_built_only_for_html():
    calls = []
    report = replace(REPORT, figure_builder=lambda: calls.append(1) or [])
    for output_format in set(report.formats) - {"html"}:
        report.render(output_format)
    assert calls == []


def test_bars_are_to_scale_and_differ_in_texture(open_report):
    row = open_report(BlockResult(FIGURES[:1])).locator(".marks").first
    no, yes = (rect.evaluate("e => e.getBBox().width") for rect in row.locator("rect").all())
    assert (no, yes) == pytest.approx([fraction * row.bounding_box()["width"] for fraction in (0.25, 0.75)], abs=1)
    fills = row.locator("rect").evaluate_all("all => all.map(e => getComputedStyle(e).fill)")
    assert [fill.startswith("url") for fill in fills] == [False, True]


@pytest.mark.parametrize(
    ("kind", "edges", "labels"),
    [
        ("number", [-0.2, 0.2], ["-0.2", "-0.1", "0", "0.1", "0.2"]),
        ("number", [0, 7e6], ["0", "2M", "4M", "6M"]),
        ("date", [0, 3 * 3600], ["01 Jan", "01:00", "02:00", "03:00"]),
        ("date", [40 * DAY, 130 * DAY], ["Mar 1970", "Apr 1970", "May 1970"]),
        ("date", [-800 * DAY, 400 * DAY], ["1968", "1969", "1970", "1971"]),
    ],
)
def test_axis_has_round_ticks(open_report, kind, edges, labels):
    page = open_report(BlockResult([Histogram("", edges, {"rows": [1]}, axis=Axis("", kind))]))
    assert page.locator(".axis text").all_text_contents() == labels


def test_empty_constant_and_extreme_figures_are_drawn(open_report):
    figures = [
        BarChart("", [], {}),
        BarChart("", ["a"], {"b": [math.nan]}),
        IntervalPlot("", [Estimate("a", 1, (1, 1)), Estimate("b", math.nan)]),
        ScatterPlot("", {"a": [(3, 3), (math.inf, 0)]}),
        Histogram("", [5, 5], {"a": [0]}),
        SpanChart("", {"a": []}),
        ScatterPlot("", {"a": [(0, -1.7e308), (253_402_214_400, 1.7e308)]}, axis=Axis("", "date")),
    ]
    assert open_report(BlockResult(figures)).locator("[data-test=figure]").count() == len(figures)


def test_user_text_is_escaped(open_report):
    name = "</style></title><b id=\"x\" class='y'>&amp;{{ 1 }}"
    figure = BarChart(name, [name], {name: [1], "b": [2]}, [name], axis=Axis(name), caption=name)
    page = open_report(replace(make_report_with_text(name), figure_builder=lambda: [[figure]]))
    assert page.locator("b, #x").count() == 0
    assert page.locator("figcaption strong", has_text=name).count() == 1
    assert page.title() == f"Leakage audit: {name}"


@pytest.mark.parametrize("report", [REPORT, make_report_with_text("long_name_" * 12)], ids=["usual", "long"])
def test_page_fits_phone_width(open_report, report):
    page = open_report(report)
    page.set_viewport_size({"width": 360, "height": 740})
    page.locator("summary").last.click()
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_color_schemes_have_sufficient_contrast_and_print_is_light(open_report):
    page, text_colors = open_report(REPORT), []
    for media, scheme in (("screen", "light"), ("screen", "dark"), ("print", "dark")):
        page.emulate_media(media=media, color_scheme=scheme)
        assert page.evaluate(MIN_CONTRAST_SCRIPT) >= 4.5
        text_colors.append(page.locator("h1").evaluate("e => getComputedStyle(e).color"))
    assert text_colors[0] == text_colors[2] != text_colors[1]


def test_collapsed_content_is_printed(open_report):
    page, is_visible = open_report(REPORT), "e => e.checkVisibility()"
    assert not page.locator("[data-test=rules]").evaluate(is_visible)
    page.emulate_media(media="print")
    assert page.locator("[data-test=rules]").evaluate(is_visible)


def test_keyboard_reaches_section_and_expands_it(open_report):
    page = open_report(REPORT)
    links = page.locator("nav a").all_inner_texts()
    for key in [*["Tab"] * (links.index("What was checked") + 1), "Enter", "Tab", "Enter"]:
        page.keyboard.press(key)
    assert page.locator("[data-test=rules]").is_visible()


@pytest.mark.parametrize("is_live", [True, False], ids=["live", "exported"])
def test_notebook_and_report_styles_are_isolated(page, is_live):
    notebook = "<style>h1 { display: none }</style><p id=own>A cell</p>"
    outputs = [REPORT._repr_html_(), BlockResult([])._repr_html_()]
    page.set_content(notebook + ("" if is_live else "".join(outputs)))
    insert = "html => document.body.append(document.createRange().createContextualFragment(html))"
    for output in outputs * is_live:
        page.evaluate(insert, output)
    assert [heading.is_visible() for heading in page.locator("h1").all()] == [True, True]
    assert not page.locator("leaktight-report > pre").first.is_visible()
    assert page.locator("#own").evaluate("e => getComputedStyle(e).marginTop") == "16px"
