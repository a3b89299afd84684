"""The page, in Chromium. With SCREENSHOTS set to a folder, it gets a picture of each state."""

import os
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from playwright.sync_api import expect, sync_playwright

from harness import tpch
from harness.cluster import address, cluster
from harness.server import Server
from team import PASSWORDS, TOKEN, Calls, basic, team_server

MARKUP = "<img src=x onerror=alert(1)><b>"
expect.set_options(timeout=120_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser):
    page, errors = browser.new_page(viewport={"width": 1360, "height": 1000}), []
    page.set_default_timeout(120_000)
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    page.close()
    assert not errors


@pytest.fixture(scope="module")
def team(tmp_path_factory, tpch_files):
    with team_server(tmp_path_factory.mktemp("team"), tables=tpch_files) as server:
        yield server


def picture(page, name):
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{name}.png")


def log_in(page, user, password):
    page.get_by_label("User").fill(user)
    page.get_by_label("Password").fill(password)
    page.get_by_role("button", name="Log in").click()


def run_sql(page, sql):
    page.get_by_label("SQL").fill(sql)
    page.keyboard.press("Control+Enter")


def test_logging_in_and_out(page, team):
    page.goto(team.http)
    log_in(page, "ann", "guess")
    expect(page.locator("#login-error")).to_contain_text("password is wrong")
    picture(page, "login")
    log_in(page, "ann", PASSWORDS["ann"])
    expect(page.locator("#user")).to_have_text("ann")
    page.reload()
    page.get_by_role("button", name="Log out").click()
    log_in(page, "", TOKEN)
    expect(page.locator("#user")).to_have_text("bob")


def test_tables_results_plans_and_cancelling(page, team):
    page.goto(team.http)
    log_in(page, "root", PASSWORDS["root"])
    page.locator("summary", has_text="orders").click()
    expect(page.locator(".columns div", has_text="o_totalprice")).to_contain_text("Decimal128(15, 2)")
    page.get_by_role("button", name="Preview").click()
    expect(page.locator("#result tbody tr")).to_have_count(100)
    run_sql(page, "SELECT * FROM lineitem")
    expect(page.locator("#summary")).to_contain_text("The first 1,000 rows")
    run_sql(page, "SELECT nmae FROM (SELECT 1 AS name)")
    expect(page.locator("#sql-error")).to_contain_text("nmae")

    run_sql(page, tpch.query(5, 1))
    expect(page.locator("#result tbody tr")).to_have_count(5)
    page.get_by_role("button", name="Plan", exact=True).click()
    expect(page.locator("#plan li li .operator", has_text="table=region")).to_contain_text("1 row")
    expect(page.locator("#plan .operator b").last).to_have_text("Scan")
    picture(page, "plan")
    page.keyboard.press("Escape")

    stream = Calls(team, basic("ann")).run("SELECT sum(l_tax + value) FROM lineitem, range(1000000)")
    live = page.locator("#live .query", has_text="ann")
    expect(live.locator(".state")).to_have_text("running")
    picture(page, "light")
    page.emulate_media(color_scheme="dark")
    picture(page, "dark")
    live.get_by_role("button", name="Cancel").click()
    with pytest.raises(Exception, match="the Cancel button, by root"):
        list(stream)
    expect(page.locator("#ended .query", has_text="ann").first).to_contain_text("cancelled")

    run_sql(page, "SELECT sum(value) FROM range(1000000000000000)")
    team.until_metric("queries_running", 1)
    page.get_by_role("button", name="Stop").click()
    team.until_metric("queries_live", 0)
    page.set_viewport_size({"width": 420, "height": 900})
    picture(page, "narrow")


def test_workers_and_stages(page, tpch_files):
    with cluster("--distribute-above=0", workers=2, tables=tpch_files) as running:
        page.goto(running.server.http)
        expect(page.locator("#workers .state")).to_have_text(["ready", "ready"])
        run_sql(page, tpch.query(3, 1))
        page.get_by_role("button", name="Plan", exact=True).click()
        for worker in running.workers:
            expect(page.locator("#plan .operator", has_text=address(worker)).first).to_contain_text("Stage")
        expect(page.locator("#plan .operator", has_text="table=lineitem")).to_contain_text(" rows")
        picture(page, "stages")
        page.keyboard.press("Escape")
        running.workers[0].stop()
        expect(page.locator(".worker", has_text=address(running.workers[0]))).to_contain_text("unavailable")
        picture(page, "workers")


def test_sql_names_and_values_stay_text(page, server):
    page.goto(server.http)
    run_sql(page, f"""CREATE TEMP VIEW "{MARKUP}" AS SELECT '{MARKUP}' || n_name AS "{MARKUP}" FROM nation""")
    page.locator("summary", has_text=MARKUP).click()
    page.get_by_role("button", name="Preview").click()
    page.get_by_role("button", name="Plan", exact=True).click()
    for part in [".columns:has(button)", "#result th", "#result tbody", "#ended", "#detail-sql", "#plan"]:
        expect(page.locator(part)).to_contain_text(MARKUP)
    page.keyboard.press("Escape")
    run_sql(page, f'SELECT "{MARKUP}"')
    expect(page.locator("#sql-error")).to_contain_text(MARKUP)
    assert page.locator("main img, dialog img").count() == 0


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
    with Server() as server, HTTPServer(("127.0.0.1", 0), Blank) as other:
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
