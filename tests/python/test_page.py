"""The page as a whole: tables, plans, live queries, narrow windows, the keyboard, and text that looks like markup."""

import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from browsers import (
    ENDLESS,
    cell,
    cells,
    chromium_only,
    editor,
    open_tab,
    open_view,
    press_button,
    run_sql,
    start_sql,
    until_run_ends,
    visit,
)
from harness import tpch
from harness.cluster import address, cluster
from harness.server import Server
from team import PASSWORDS, Calls, basic

pytest_plugins = ["browsers"]

MARKUP = "<img src=x onerror=alert(1)><b>"
JOIN = "SELECT r_name, count(*) AS n FROM nation JOIN region ON n_regionkey = r_regionkey GROUP BY 1 ORDER BY 1"
# The names of what is shown and reaches beyond the window, or makes a panel scroll sideways. The grid may.
TOO_WIDE = """() => {
    const shown = [...document.querySelectorAll("html, body, body :not(#grid *, svg *, .title *)")];
    const sticksOut = (it) => it.getBoundingClientRect().right > innerWidth + 1;
    const scrolls = (it) => it.id !== "grid" && /auto|scroll/.test(getComputedStyle(it).overflowX);
    const overflows = (it) => it.scrollWidth > it.clientWidth + 1 && (scrolls(it) || it.tagName === "HTML");
    const tooWide = shown.filter((it) => it.checkVisibility() && (sticksOut(it) || overflows(it)));
    return tooWide.map((it) => it.id || it.tagName);
}"""


def table_entry(page, name):
    return page.locator("#tables details", has=page.get_by_text(name, exact=True))


def tab_to(page, target, key="Tab"):
    """Fails if the key never gets there."""
    for _ in range(60):
        page.keyboard.press(key)
        if target.evaluate("(it) => it === document.activeElement"):
            return
    pytest.fail(f"{key} does not reach {target}")


def test_the_list_of_tables_follows_other_clients(page):
    with Server() as server:
        server.rows("CREATE VIEW kept AS SELECT 1 AS old_column")
        server.rows("CREATE VIEW doomed AS SELECT 1")
        visit(page, server)
        kept = table_entry(page, "kept")
        kept.locator("summary").click()
        expect(kept.locator(".column")).to_have_text(["old_columnBIGINT"])
        server.rows("CREATE VIEW added AS SELECT 1")
        server.rows("DROP VIEW doomed")
        expect(table_entry(page, "added")).to_be_visible()
        expect(table_entry(page, "doomed")).to_have_count(0)
        expect(kept.locator("summary")).to_be_focused()
        run_sql(page, "CREATE OR REPLACE VIEW kept AS SELECT 'a' AS new_column")
        expect(kept.locator(".column")).to_have_text(["new_columnVARCHAR"])


def test_a_preview_leaves_the_editor_alone_and_its_result_is_in_view(page, server):
    page.set_viewport_size({"width": 800, "height": 600})
    visit(page, server)
    editor(page).fill("SELECT")
    orders = table_entry(page, "orders")
    orders.locator("summary").click()
    expect(orders.locator(".column", has_text="o_totalprice")).to_contain_text("DECIMAL(15,2)")
    press_button(page, "Preview")
    expect(cell(page, 1, 1)).to_be_in_viewport()
    expect(editor(page)).to_have_value("SELECT")
    orders.locator(".column", has_text="o_clerk").click()
    expect(editor(page)).to_have_value("SELECT o_clerk")
    assert page.evaluate(TOO_WIDE) == []


def test_the_plan_names_the_operators_that_took_the_time(workbench):
    page = workbench
    run_sql(page, tpch.query(5, 1))
    open_tab(page, "Plan")
    plan = page.locator("#plan-panel")
    expect(plan.locator(".operator", has_text="table=region")).to_contain_text("1 row")
    expect(plan.locator(".facts div", has_text="Progress")).to_contain_text("100%")
    expect(plan.locator(".hotspot").first).to_contain_text(re.compile(r"\d+% of the time"))
    shares = plan.locator(".operator").evaluate_all(
        "(all) => all.map((it) => [Number(it.style.getPropertyValue('--share')), it.dataset.rank])"
    )
    assert sum(share for share, _ in shares) == pytest.approx(1)
    assert max(share for share, _ in shares) == next(share for share, rank in shares if rank == "1")
    plan.locator(".hotspot").first.click()
    expect(plan.locator('.operator[data-rank="1"] pre')).to_be_visible()


def test_progress_of_endless_work_stays_near_zero_and_stop_ends_it(workbench, server):
    page = workbench
    start_sql(page, "SELECT sum(a.l_tax + b.l_discount * c.l_tax) FROM lineitem a, lineitem b, lineitem c")
    open_tab(page, "Plan")
    facts = page.locator("#plan-panel .facts div")
    expect(facts.filter(has_text="Row groups")).to_contain_text(re.compile(r"[1-9]\d* read"))
    expect(facts.filter(has_text="Progress")).to_have_text(re.compile(r"Progress(unknown|0%)"))
    assert page.locator("#progress").evaluate("(bar) => bar.matches(':indeterminate') && bar.checkVisibility()")
    press_button(page, "Stop")
    expect(page.locator("#summary")).to_have_text("Stopped")
    server.until_metric("queries_live", 0)


def test_cancel_hits_only_the_query_that_was_aimed_at(page, server_with_users):
    calls = Calls(server_with_users, basic("ann"))
    streams = {name: calls.run(f"SELECT value AS {name} FROM range(1000000000000)") for name in ["first", "second"]}
    visit(page, server_with_users, "root")
    open_view(page, "Activity")
    rows = page.locator("#live .query")
    expect(rows.locator(".state")).to_have_text(["running", "running"])
    aimed_at, other = sorted(streams, key=lambda name: name not in rows.first.inner_text())
    rows.first.get_by_role("button", name="Cancel").dblclick()
    expect(page.locator("#ended .query", has_text=f"AS {aimed_at}").first).to_contain_text("cancelled")
    # However late another click comes, the same row is still under the pointer.
    expect(rows.locator(".state")).to_have_text(["cancelled", "running"])
    page.mouse.down()
    page.mouse.up()
    with pytest.raises(Exception, match="the Cancel button, by root"):
        list(streams[aimed_at])
    page.get_by_role("heading", name="Alula").click()
    expect(rows).to_have_text([re.compile(f"running.*AS {other}")])
    streams[other].cancel()
    expect(rows).to_have_count(0)


@chromium_only
def test_workers_and_stages(page, tpch_files):
    with cluster("--distribute-above=0", workers=2, tables=tpch_files) as running:
        visit(page, running.server)
        run_sql(page, tpch.query(3, 1))
        open_tab(page, "Plan")
        for worker in running.workers:
            expect(page.locator(".operator", has_text=address(worker)).first).to_contain_text("Stage")
        expect(page.locator(".operator", has_text="table=lineitem")).to_contain_text(" rows")
        open_view(page, "Activity")
        expect(page.locator("#workers .state")).to_have_text(["ready", "ready"])
        running.workers[0].stop()
        expect(page.locator(".worker", has_text=address(running.workers[0]))).to_contain_text("unavailable")


def test_everything_fits_360_pixels(page, server_with_users):
    def expect_to_fit(part):
        expect(part).to_be_in_viewport()
        assert page.evaluate(TOO_WIDE) == []

    page.set_viewport_size({"width": 360, "height": 700})
    visit(page, server_with_users, "root")
    editor(page).press_sequentially("SELECT r_name, r_comment FROM regi")
    expect_to_fit(page.get_by_role("option", name="region"))
    run_sql(page, f"SELECT {'x' * 200}")
    expect_to_fit(page.locator("#sql-error"))
    open_view(page, "Browse")
    table_entry(page, "region").locator("summary").click()
    expect_to_fit(page.locator(".column").last)
    press_button(page, "Preview")
    expect_to_fit(cell(page, 1, 1))
    cell(page, 1, 2).click()
    press_button(page, "View")
    expect_to_fit(page.locator("#viewer-value"))
    press_button(page, "Close")
    run_sql(page, JOIN)
    open_tab(page, "Chart")
    expect_to_fit(page.locator("#chart .bar").first)
    open_tab(page, "Plan")
    scan = page.locator("#plan-panel .operator", has_text="table=region")
    scan.locator("summary").click()
    scan.locator("pre").scroll_into_view_if_needed()
    expect_to_fit(scan.locator("pre"))
    start_sql(page, ENDLESS)
    open_view(page, "Activity")
    expect_to_fit(page.get_by_role("button", name="Cancel", exact=True))
    press_button(page, "Cancel")
    expect(page.locator("#ended .query").first).to_contain_text(ENDLESS)
    page.locator("#ended .sql", has_text="r_regionkey").first.click()
    expect_to_fit(page.locator("#detail .operator").first)


def test_everything_works_by_keyboard(page, server_with_users):
    keys = page.keyboard
    page.goto(server_with_users.http)
    expect(page.get_by_label("User", exact=True)).to_be_focused()
    keys.type("root")
    keys.press("Tab")
    keys.type(PASSWORDS["root"] + "\n")
    expect(editor(page)).to_be_focused()
    keys.insert_text(JOIN)
    keys.press("Control+Enter")
    until_run_ends(page)

    tab_to(page, page.get_by_role("grid"))
    keys.press("ArrowDown")
    keys.press("Enter")
    expect(page.locator("#viewer-value")).to_have_text("AMERICA")
    keys.press("Escape")
    expect(page.get_by_role("grid")).to_be_focused()
    tab_to(page, page.get_by_role("tab", name="Table", exact=True), "Shift+Tab")
    keys.press("ArrowRight")
    tab_to(page, page.locator("#chart"))
    keys.press("End")
    expect(page.locator("#chart-position")).to_have_text("MIDDLE EAST")
    tab_to(page, page.get_by_role("tab", name="Chart"), "Shift+Tab")
    keys.press("ArrowRight")
    scan = page.locator("#plan-panel .operator", has_text="table=region")
    tab_to(page, scan.locator("summary"))
    keys.press("Enter")
    expect(scan.locator("pre")).to_be_visible()

    tab_to(page, table_entry(page, "nation").locator("summary"))
    keys.press("Enter")
    tab_to(page, page.get_by_role("button", name="Preview"))
    keys.press("Enter")
    expect(page.locator("#summary")).to_contain_text("25 rows")

    tab_to(page, editor(page), "Shift+Tab")
    keys.press("Control+a")
    keys.insert_text(ENDLESS)
    keys.press("Control+Enter")
    tab_to(page, page.get_by_role("button", name="Activity"), "Shift+Tab")
    keys.press("Enter")
    tab_to(page, page.locator("#live .query", has_text=ENDLESS).get_by_role("button", name="Cancel"))
    keys.press("Enter")
    expect(page.locator("#sql-error")).to_contain_text("the Cancel button")


def test_names_and_values_stay_text(workbench):
    page = workbench
    columns = f"""'{MARKUP}' || r_name AS "{MARKUP}", 1 AS "{MARKUP}n", named_struct('{MARKUP}', 1) AS s"""
    run_sql(page, f'CREATE TEMP VIEW "{MARKUP}" AS SELECT {columns} FROM region')
    page.locator("#tables summary", has_text=MARKUP).click()
    press_button(page, "Preview")
    cells(page).first.click()
    press_button(page, "View")
    for part in ["#highlighted", ".columns:not(:empty)", ".grid-header", "#viewer-name", "#viewer-value"]:
        expect(page.locator(part)).to_contain_text(MARKUP)
    press_button(page, "Close")
    open_tab(page, "Chart")
    for part in [".grid-body", "#result-sql", "#chart-x", "#chart-values", "#legend"]:
        expect(page.locator(part)).to_contain_text(MARKUP)
    expect(page.locator("#chart")).to_contain_text("<img")
    open_tab(page, "Plan")
    open_tab(page, "History")
    for part in ["#plan-panel .operators", "#plan-panel .statement", "#history", "#ended"]:
        expect(page.locator(part)).to_contain_text(MARKUP)
    editor(page).fill("SELECT * FROM ")
    editor(page).press("Control+Space")
    expect(page.get_by_role("listbox")).to_contain_text(MARKUP)
    assert page.locator("body img").count() == 1
    run_sql(page, f'SELECT "{MARKUP}"')
    expect(page.locator("#sql-error")).to_contain_text(MARKUP)
    assert page.locator("body img").count() == 1


@chromium_only
def test_another_site_cannot_make_it_act(page):
    class Blank(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(404)

    attempt = """async (url) => {
        const [method, body] = ["POST", '{"sql": "CREATE VIEW planted AS SELECT 1"}'];
        const headers = { "x-alula-page": "1", "content-type": "application/json" };
        const calls = [{ method, body, headers }, { method, body, headers, mode: "no-cors" }];
        await Promise.allSettled(calls.map((options) => fetch(`${url}/api/sql`, options)));
        const frame = Object.assign(document.createElement("iframe"), { src: url });
        await new Promise((loaded) => document.body.appendChild(frame).addEventListener("load", loaded));
    }"""
    with Server() as server, ThreadingHTTPServer(("127.0.0.1", 0), Blank) as other:
        threading.Thread(target=other.serve_forever, daemon=True).start()
        page.goto(f"http://localhost:{other.server_port}")
        page.evaluate(attempt, server.http)
        assert page.frames[1].locator("#sql").count() == 0
        assert server.rows("SHOW VIEWS") == []
        # The same calls do work from the page itself.
        page.goto(server.http)
        page.evaluate(attempt, server.http)
        assert len(server.rows("SHOW VIEWS")) == 1
        other.shutdown()
