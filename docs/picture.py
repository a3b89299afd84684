"""Takes the picture of the page that the README shows, from the real server on its demo data.

After tests/run has built the server and installed Chromium:

    source tests/environment.sh && python docs/picture.py
"""

import shutil
from pathlib import Path

from playwright.sync_api import Page, expect, sync_playwright

from harness.server import Server

PICTURE = Path(__file__).with_name("page.png")
MOST_BYTES = 200_000
PATIENCE_MS = 120_000
SQL = """\
-- Revenue so far in each region, month by month
SELECT date_trunc('month', o_orderdate)::DATE AS month, r_name AS region,
       sum(sum(o_totalprice)) OVER (PARTITION BY r_name ORDER BY min(o_orderdate)) AS revenue
FROM orders
JOIN customer ON c_custkey = o_custkey
JOIN nation ON n_nationkey = c_nationkey
JOIN region ON r_regionkey = n_regionkey
WHERE o_orderdate >= DATE '1997-01-01' AND o_totalprice > 350000
GROUP BY ALL
ORDER BY month, region"""


def arrange(page: Page) -> None:
    """Leaves a table's columns, the SQL, its result and its chart in view."""
    page.locator("#tables summary", has_text="orders").click()
    expect(page.locator(".column").first).to_be_visible()
    page.get_by_label("SQL", exact=True).fill(SQL)
    page.get_by_role("button", name="Run", exact=True).click()
    page.get_by_role("tab", name="Chart").click()
    expect(page.locator("#chart path")).to_have_count(5)
    expect(page.locator("#live-badge")).to_be_empty()
    page.mouse.move(0, 0)


def main() -> None:
    expect.set_options(timeout=PATIENCE_MS)
    with Server("--demo") as server, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1360, "height": 800})
        page.set_default_timeout(PATIENCE_MS)
        page.goto(server.http)
        arrange(page)
        picture = page.screenshot()
    if len(picture) > MOST_BYTES:
        raise SystemExit(f"the picture has {len(picture)} bytes, and the README should load at most {MOST_BYTES}")
    PICTURE.write_bytes(picture)


if __name__ == "__main__":
    main()
