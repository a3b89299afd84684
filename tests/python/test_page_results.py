"""The page's results: how values show, and scrolling, copying, saving and drawing them."""

import csv
import re

import pyarrow.parquet as pq
from playwright.sync_api import expect

from browsers import (
    cell,
    cells,
    chromium_only,
    clipboard,
    editor,
    open_tab,
    press_button,
    run_sql,
    save_result,
    visit,
)
from harness import tpch
from harness.server import Server

pytest_plugins = ["browsers"]

FORMULAS = ["=1+1", "+1", "-1", "@SUM(A1)"]
FORMULA_ROWS = ", ".join(f"('{text}', -{number})" for number, text in enumerate(FORMULAS, 1))
WITH_FORMULAS = f'SELECT * FROM (VALUES {FORMULA_ROWS}) t("=name", n)'


def test_different_values_look_different(workbench):
    page = workbench
    run_sql(page, "SELECT ['a, b'] AS a, ['a', 'b'] AS b, ['NULL', NULL] AS c, named_struct('pageViews', 1) AS d")
    expect(cells(page)).to_have_text(["['a, b']", "['a', 'b']", "['NULL', NULL]", "{pageViews: 1}"])
    types = page.get_by_role("columnheader").locator("small")
    expect(types).to_have_text(["VARCHAR[]", "VARCHAR[]", "VARCHAR[]", 'STRUCT("pageViews" BIGINT)'])

    texts = "NULL, 'NULL', '', 'empty', ' a  b ', 'a' || chr(10) || 'b', 'a' || chr(8203) || 'b', 'a' || chr(8238)"
    run_sql(page, f"SELECT unnest([{texts}]) AS text")
    expect(cells(page)).to_have_count(8)
    assert cells(page).all_inner_texts() == ["NULL", "NULL", "empty", "empty", "·a  b·", "a↵b", "aU+200Bb", "aU+202E"]
    has_own_style = cells(page).evaluate_all("(all) => all.map((it) => it.querySelector('.null, .mark') !== null)")
    assert has_own_style[:4] == [True, False, True, False]


def test_a_long_value_shows_whole_and_is_copied_exactly(workbench):
    page = workbench
    run_sql(page, "SELECT '=' || repeat('x🙂', 40000) || chr(9) || ' end ' AS long")
    value = "=" + "x🙂" * 40_000 + "\t end "
    page.get_by_role("grid").press("Enter")
    expect(page.locator("#viewer-about")).to_have_text("VARCHAR · row 1 · 80,007 characters")
    assert page.locator("#viewer-value").text_content() == value
    press_button(page, "Copy exactly")
    expect(page.locator("#viewer-copied")).to_have_text("Copied.")
    assert clipboard(page) == value


@chromium_only
def test_explain_analyze_shows_its_lines(workbench):
    page = workbench
    run_sql(page, f"EXPLAIN ANALYZE {tpch.query(5, 1)}")
    plan = cells(page).filter(has_text="table=region")
    assert plan.inner_text().count("\n") > 10
    plan.dblclick(position={"x": 20, "y": 10})
    for table in ["customer", "orders", "lineitem", "supplier", "nation", "region"]:
        expect(page.locator("#viewer-value")).to_contain_text(f"table={table}")


@chromium_only
def test_a_value_beyond_the_preview_says_so(workbench):
    page = workbench
    run_sql(page, "SELECT text AS a, text AS b, text AS c FROM (SELECT repeat('x', 12000000) AS text)")
    cell(page, 1, 3).dblclick()
    expect(page.locator("#viewer-about")).to_contain_text("saving the result gives the whole value")


def test_a_long_or_wide_result_draws_only_what_is_in_view(workbench, server, browser_name):
    page = workbench
    sql = f"SELECT value + 1 AS {browser_name} FROM range(1000000000000)"
    run_sql(page, sql)
    expect(page.locator("#summary")).to_contain_text("The first 10,000 rows")
    assert server.rows("SELECT state, rows FROM system.queries WHERE sql = ?", [sql]) == [("finished", 10_000)]
    page.get_by_role("grid").evaluate("(grid) => grid.scrollTo(0, grid.scrollHeight)")
    expect(cell(page, 10_000, 1)).to_be_in_viewport()
    assert cells(page).count() < 100
    page.get_by_role("grid").press("Control+Home")
    expect(cell(page, 1, 1)).to_be_in_viewport()

    run_sql(page, f"SELECT {', '.join(f'{n} AS c{n}' for n in range(1, 2001))} FROM range(50)")
    page.get_by_role("grid").press("Control+End")
    expect(cell(page, 50, 2000)).to_have_text("2000")
    expect(cell(page, 50, 2000)).to_be_in_viewport()
    expect(page.get_by_role("columnheader").last).to_contain_text("c2000")
    assert cells(page).count() < 2000

    run_sql(page, "SELECT 1 AS nothing WHERE false")
    expect(page.get_by_role("columnheader")).to_contain_text(["nothing"])
    expect(cells(page)).to_have_count(0)


def test_cells_are_copied_as_a_spreadsheet_takes_them(workbench):
    page = workbench
    run_sql(page, WITH_FORMULAS)
    press_button(page, "Copy")
    assert clipboard(page) == "'=name\tn\n'=1+1\t-1\n'+1\t-2\n'-1\t-3\n'@SUM(A1)\t-4"
    cell(page, 2, 1).click()
    cell(page, 3, 2).click(modifiers=["Shift"])
    page.keyboard.press("Control+c")
    expect(page.locator("#copied")).to_have_text("Copied 4 cells.")
    assert clipboard(page) == "'+1\t-2\n'-1\t-3"
    page.get_by_role("columnheader").last.click()
    page.keyboard.press("Control+c")
    assert clipboard(page) == "-1\n-2\n-3\n-4"

    run_sql(page, """SELECT NULL AS a, '' AS b, 'x' || chr(9) || '=1' AS c, '"=2"' AS d, ' =3' AS e""")
    page.get_by_role("grid").press("Shift+End")
    page.keyboard.press("Control+c")
    assert clipboard(page) == '\t""\t"x\t=1"\t"""=2"""\t\' =3'


def test_a_result_is_saved_whole(workbench):
    page = workbench
    run_sql(page, "SELECT value AS n, 'row ' || value AS text FROM range(30000) ORDER BY n")
    # What is saved is the result in view, whatever the editor has by then.
    editor(page).fill("SELECT 'something else'")
    rows = [{"n": n, "text": f"row {n}"} for n in range(30_000)]
    assert pq.read_table(save_result(page, "Parquet").path()).to_pylist() == rows
    download = save_result(page, "CSV")
    assert download.suggested_filename.endswith(".csv")
    with open(download.path(), encoding="utf-8-sig", newline="") as file:
        assert [{**row, "n": int(row["n"])} for row in csv.DictReader(file)] == rows
    expect(page.locator("#downloads")).to_contain_text("Sent all of the CSV file: 30,000 rows.")

    run_sql(page, WITH_FORMULAS)
    with open(save_result(page, "CSV").path(), encoding="utf-8-sig", newline="") as file:
        escaped = [[f"'{text}", f"-{number}"] for number, text in enumerate(FORMULAS, 1)]
        assert list(csv.reader(file)) == [["'=name", "n"], *escaped]
    assert pq.read_table(save_result(page, "Parquet").path())["=name"].to_pylist() == FORMULAS


def test_a_download_that_breaks_off_fails_and_says_why(page):
    # With one thread, the preview ends long before the bad row is reached.
    with Server("--threads=1") as server:
        visit(page, server)
        run_sql(page, "SELECT CAST(CASE WHEN value < 500000 THEN '1' ELSE 'late' END AS INT) FROM range(600000)")
        download = save_result(page, "CSV")
        expect(page.locator("#downloads")).to_contain_text(re.compile("was not saved whole: .*late"))
        assert download.failure()

        # This fails before its first row group.
        run_sql(page, "SELECT CAST(CASE WHEN value < 90000 THEN '1' ELSE 'early' END AS INT) FROM range(100000)")
        download = save_result(page, "Parquet")
        expect(page.locator("#downloads")).to_contain_text(re.compile("was not saved whole: .*early"))
        assert download.failure()

        run_sql(page, "SELECT value FROM range(1000000000000)")
        download = save_result(page, "CSV")
        expect(page.locator("#downloads")).to_contain_text(re.compile(r"Saving as CSV: [1-9][\d,]* rows"))
        page.locator("#downloads").get_by_role("button", name="Cancel").click()
        expect(page.locator("#downloads")).to_contain_text(re.compile("was not saved whole: .*Cancel"))
        assert download.failure()


def test_labels_are_drawn_as_bars_and_times_as_lines(workbench):
    page = workbench
    run_sql(page, "SELECT * FROM (VALUES ('a', 10), ('b', 40), ('c', -20), ('d', NULL)) t(label, amount)")
    open_tab(page, "Chart")
    bars = page.locator("#chart .bar")
    expect(bars).to_have_count(3)
    a, b, c = bars.evaluate_all("(all) => all.map((bar) => [bar.x, bar.width].map((it) => it.baseVal.value))")
    assert [round(width / a[1], 2) for _, width in (a, b, c)] == [1, 4, 2]
    assert abs(c[0] + c[1] - a[0]) < 0.01 and a[0] == b[0]
    expect(page.locator("#chart-note")).to_have_text("Not drawn: 1 value.")

    days = "DATE '2024-01-01' + CAST(d.value AS INT) AS day"
    run_sql(page, f"SELECT {days}, 's' || s.value AS shop, d.value * s.value AS n FROM range(200) d, range(1, 4) s")
    expect(page.locator("#chart path")).to_have_count(3)
    expect(page.locator("#chart")).to_contain_text("2024-03")
    page.locator("#chart").press("End")
    expect(page.locator("#chart-position")).to_have_text("2024-07-18")
    assert sorted(page.locator("#legend > span").all_text_contents()) == ["s1199", "s2398", "s3597"]
    page.get_by_label("split by").select_option(label="none")
    expect(page.locator("#chart path")).to_have_count(1)

    run_sql(page, "SELECT 'only' AS a, 'texts' AS b")
    expect(page.locator("#chart-note")).to_contain_text("A chart needs")


@chromium_only
def test_odd_values_break_no_chart(workbench):
    page = workbench
    open_tab(page, "Chart")
    for rows in [
        "(TIMESTAMP '2024-01-01 10:00:00', 0)",
        "(TIMESTAMPTZ '2024-01-01 10:00:00.001+02', 5), (TIMESTAMPTZ '2024-01-01 10:00:00.002+02', 5)",
        "(DATE '0001-01-01', 1e308), (DATE '9999-12-31', -1e308), (NULL, 1e0)",
        "(1, 'NaN'::DOUBLE), (2, 'inf'::DOUBLE), (3, 1e-300)",
        "(9007199254740992, 9007199254740992), (9007199254740994, 9007199254740994)",
        "(NULL, 0), ('', 0), ('', 0)",
    ]:
        run_sql(page, f"SELECT * FROM (VALUES {rows})")
        expect(page.locator("#chart :is(circle, .bar)").first).to_be_attached()
        assert not re.search("NaN|Infinity|undefined", page.locator("#chart").inner_html()), rows
