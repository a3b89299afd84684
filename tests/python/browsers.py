"""Chromium and Firefox as fixtures, and the steps that the tests of the page share.

A test that takes `page` runs in both browsers. With SCREENSHOTS set to a folder, Chromium leaves a picture of each
test's end there.

The tests import this module before pytest loads it as a plugin, which is too late to rewrite it: PYTEST_DONT_REWRITE.
"""

import os
import shutil
from functools import cache

import pytest
from playwright.sync_api import expect, sync_playwright

from team import PASSWORDS, team_server

# Only so that a hang fails the test; none relies on it.
PATIENCE_MS = 120_000
ENDLESS = "SELECT sum(value) FROM range(1000000000000000)"
# Firefox would otherwise call its makers.
FIREFOX_PREFERENCES = {
    "app.normandy.enabled": False,
    "app.update.disabledForTesting": True,
    # The panel would take the keyboard's focus.
    "browser.download.alwaysOpenPanel": False,
    "browser.region.update.enabled": False,
    "browser.safebrowsing.downloads.enabled": False,
    "browser.safebrowsing.malware.enabled": False,
    "browser.safebrowsing.phishing.enabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "dom.push.connection.enabled": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "toolkit.telemetry.enabled": False,
}
# What the page does against its own Content Security Policy becomes an error, which fails the test.
REPORT_VIOLATIONS = """addEventListener("securitypolicyviolation", (event) => {
    if (event.effectiveDirective !== "frame-src") throw new Error(`${event.effectiveDirective} ${event.blockedURI}`);
})"""

chromium_only = pytest.mark.parametrize("browser_name", ["chromium"])
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def launch_browser():
    """Playwright's event loop must not outlive the module, since other tests run loops of their own."""
    with sync_playwright() as playwright:

        @cache
        def launch(name):
            if name == "chromium":
                return playwright.chromium.launch(executable_path=shutil.which("chromium"))
            program = shutil.which("firefox-esr") or shutil.which("firefox") or pytest.skip("Firefox is not installed")
            # This channel speaks WebDriver BiDi, and so needs no patched Firefox.
            return playwright.firefox.launch(
                channel="moz-firefox", executable_path=program, firefox_user_prefs=FIREFOX_PREFERENCES
            )

        yield launch


@pytest.fixture(params=["chromium", "firefox"])
def browser_name(request):
    return request.param


@pytest.fixture
def profile(launch_browser, browser_name):
    """Its tabs share their storage. An error that the page does not catch fails the test."""
    context = launch_browser(browser_name).new_context(
        viewport={"width": 1360, "height": 900}, ignore_https_errors=True
    )
    context.set_default_timeout(PATIENCE_MS)
    context.add_init_script(REPORT_VIOLATIONS)
    errors = []
    context.on("weberror", lambda error: errors.append(error.error.message))
    yield context
    context.close()
    assert not errors, errors


@pytest.fixture
def page(profile, browser_name, request):
    page = profile.new_page()
    yield page
    # In Firefox, taking a picture adds a style that the page's policy forbids.
    if (folder := os.environ.get("SCREENSHOTS")) and browser_name == "chromium" and not page.is_closed():
        page.screenshot(path=f"{folder}/{request.node.name}.png")


@pytest.fixture
def workbench(page, server):
    """The page of the server that has TPC-H and no users."""
    visit(page, server)
    return page


@pytest.fixture(scope="module")
def server_with_users(tmp_path_factory, tpch_files):
    with team_server(tmp_path_factory.mktemp("team"), tables=tpch_files) as server:
        yield server


def editor(page):
    return page.get_by_label("SQL", exact=True)


def press_button(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def open_tab(page, name):
    page.get_by_role("tab", name=name).click()


def open_view(page, name):
    page.get_by_role("navigation").get_by_role("button", name=name).click()


def submit_login(page, user, password):
    page.get_by_label("User", exact=True).fill(user)
    page.get_by_label("Password").fill(password)
    press_button(page, "Log in")


def log_in(page, user):
    submit_login(page, user, PASSWORDS[user])
    expect(page.locator("#user")).to_have_text(user)
    expect(editor(page)).to_be_visible()


def visit(page, server, user=None):
    """Returns when the editor has its text, and the tables are known."""
    page.goto(server.http)
    if user:
        log_in(page, user)
    expect(page.locator("#tables")).not_to_have_attribute("data-empty", "Listing…")
    expect(editor(page)).to_be_visible()


def start_sql(page, sql):
    editor(page).fill(sql)
    editor(page).press("Control+Enter")


def until_run_ends(page):
    expect(page.locator("#output")).to_have_attribute("aria-busy", "false")


def run_sql(page, sql):
    start_sql(page, sql)
    until_run_ends(page)


def cells(page):
    """Those that are drawn, row by row."""
    return page.get_by_role("gridcell")


def cell(page, row, column):
    """Both count from 1."""
    return page.locator(f'#grid [aria-rowindex="{row + 1}"] [aria-colindex="{column + 1}"]')


def clipboard(page):
    """What a paste gives."""
    page.evaluate("""() => {
        const field = document.createElement("textarea");
        field.id = "paste-here";
        field.onpaste = (event) => (field.dataset.pasted = JSON.stringify(event.clipboardData.getData("text/plain")));
        (document.querySelector("dialog[open]") ?? document.body).append(field);
    }""")
    page.locator("#paste-here").press("Control+v")
    pasted = page.locator("#paste-here[data-pasted]")
    return pasted.evaluate("(field) => (field.remove(), JSON.parse(field.dataset.pasted))")


def stored(page):
    """All that the browser keeps for the page, as one text."""
    return page.evaluate("JSON.stringify([{ ...localStorage }, { ...sessionStorage }])")


def save_result(page, format_name):
    with page.expect_download() as started:
        press_button(page, f"Save {format_name}")
    return started.value
