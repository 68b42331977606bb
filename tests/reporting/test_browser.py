from xml.etree import ElementTree

import pytest
from PIL import Image

from farm.reporting import write_report
from tests.reporting.runs import HOSTILE, Sketch, make_run


@pytest.fixture(scope="module")
def forty(tmp_path_factory):
    sketches = [
        Sketch({"classifier": name, "C": C}, 0.1 * number, search=search)
        for number, (search, name, C) in enumerate(
            (search, name, C)
            for search, names in (("linear", ("logistic", "ridge")), ("other", ("svm", "knn")))
            for name in names
            for C in (0.1, 0.15, 1, 2, 3, 4, 9, 10, 20, 100)
        )
    ]
    return make_run(tmp_path_factory.mktemp("forty"), sketches)


def ranks(page):
    return [int(rank) for rank in page.locator("#board tr.entry td:first-child").all_inner_texts()]


def test_the_report_opens_with_every_section_and_asks_for_nothing(mixed, visit):
    page = visit(write_report(mixed))
    targets = page.eval_on_selector_all("nav a", "links => links.map(link => link.hash.slice(1))")
    assert targets == page.eval_on_selector_all("section", "sections => sections.map(each => each.id)")
    assert len(targets) == 11
    assert ranks(page) == [1, 2, 3, 4, 5]


def test_the_page_itself_refuses_a_script_that_slipped_in(mixed, browser, tmp_path):
    tampered = tmp_path / "report.html"
    text = write_report(mixed).read_text(encoding="utf-8")
    tampered.write_text(text.replace("<main>", "<main><script>window.ran = true</script>"), encoding="utf-8")
    with browser.new_page() as page:
        page.goto(tampered.as_uri())
        assert page.evaluate("window.ran") is None


def test_sorting_orders_all_rows_and_not_only_the_page(forty, visit):
    board = forty.table("leaderboard").to_pylist()
    page = visit(write_report(forty))
    for sign in (-1, 1):
        page.click("th[data-column=accuracy]")
        assert ranks(page) == [row["rank"] for row in sorted(board, key=lambda r: sign * r["accuracy"])][:15]
    assert page.get_attribute("th[data-column=accuracy]", "aria-sort") == "ascending"


def test_any_parameter_can_be_a_column_and_sorts_as_a_number(forty, visit):
    page = visit(write_report(forty))
    page.select_option("#other", "C")
    page.click("#chosen")
    page.click("#chosen")
    shown = page.locator("#board tr.entry td:last-child").all_inner_texts()
    assert shown == ["100"] * 4 + ["20"] * 4 + ["10"] * 4 + ["9"] * 3


def test_filters_narrow_the_rows_together(forty, visit):
    board = forty.table("leaderboard").to_pylist()
    page = visit(write_report(forty))
    page.fill("#filter", "RIDGE")
    assert ranks(page) == [row["rank"] for row in board if row["classifier"] == "ridge"]
    page.fill("#filter", "C=0.1")
    assert ranks(page) == [row["rank"] for row in board if row["C"] == 0.1]
    page.select_option("#search", "other")
    assert ranks(page) == [row["rank"] for row in board if row["C"] == 0.1 and row["search"] == "other"]
    page.fill("#filter", "")
    page.check("[data-flag=pareto]")
    assert ranks(page) == [row["rank"] for row in board if row["pareto"] and row["search"] == "other"]
    page.fill("#filter", "nothing")
    assert page.inner_text("#position") == "No row matches"


def test_paging_reaches_the_last_row_and_a_row_opens(forty, visit):
    page = visit(write_report(forty))
    page.click("#next")
    page.click("#next")
    assert ranks(page) == list(range(31, 41))
    assert page.is_disabled("#next")
    page.locator("#board tr.entry button").last.press("Enter")
    assert forty.table("leaderboard")["trial_id"][39].as_py() in page.inner_text("#board tr.more")


def test_hostile_names_stay_text(hostile, visit):
    page = visit(write_report(hostile))
    page.select_option("#search", index=1)
    page.click("#board tr.entry button")
    assert page.locator("img").count() == 0
    assert page.locator("script").count() == 2
    for place in (
        "h1",
        ".headline",
        "#board",
        "#board tr.more",
        "#searches",
        "#audit",
        "#mistakes",
        "#methods",
    ):
        assert HOSTILE in page.inner_text(place)
    assert "\u202e" not in page.inner_text("body")


@pytest.mark.parametrize("width", [375, 1200])
def test_nothing_spills_from_the_page_or_from_a_figure(mixed, hostile, visit, width):
    spilled = """labels => labels.filter(label => {
        const [own, frame] = [label, label.closest("svg")].map(each => each.getBoundingClientRect());
        return own.left + 1 < frame.left || own.right - 1 > frame.right
            || own.top + 1 < frame.top || own.bottom - 1 > frame.bottom;
    }).map(label => label.closest("figure").dataset.name)"""
    for folder in (mixed, hostile):
        page = visit(write_report(folder), width)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.eval_on_selector_all("svg text", spilled) == []


def test_a_figure_is_saved_as_svg_and_as_png(mixed, visit):
    page = visit(write_report(mixed))
    saved = {}
    for kind in ("svg", "png"):
        with page.expect_download() as download:
            page.click(f"figure[data-name=roc] [data-save={kind}]")
        assert download.value.suggested_filename == f"roc.{kind}"
        saved[kind] = download.value.path()
    drawing = ElementTree.parse(saved["svg"]).getroot()
    assert drawing.tag == "{http://www.w3.org/2000/svg}svg"
    assert "Sensitivity" in drawing.itertext()
    with Image.open(saved["png"]) as image:
        assert image.width == 4 * int(drawing.get("width"))
        assert image.convert("L").getextrema()[0] < 80


def test_runs_without_statistics_or_without_a_winner_open_too(tmp_path, visit):
    page = visit(write_report(make_run(tmp_path / "running", final=False)))
    assert len(ranks(page)) == 5
    assert "interval" not in page.inner_text("#board")
    assert "no winner" in visit(write_report(make_run(tmp_path / "empty", []))).inner_text("#answer")
