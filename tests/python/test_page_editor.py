"""The page's editor: what it runs, marks and completes, and that it never loses text."""

import pytest
from playwright.sync_api import expect

from browsers import (
    cells,
    chromium_only,
    editor,
    open_tab,
    press_button,
    run_sql,
    stored,
    until_run_ends,
    visit,
)
from harness.server import Server
from team import PASSWORDS

pytest_plugins = ["browsers"]

REFUSE_STORAGE = """for (const name of ["localStorage", "sessionStorage"]) {
    Object.defineProperty(window, name, { get() { throw new DOMException("refused", "SecurityError"); } });
}"""
FILL_STORAGE = """() => {
    for (let size = 1 << 22, key = 0; size >= 1; key++) {
        try { localStorage.setItem(key, "x".repeat(size)); } catch { size >>= 1; }
    }
}"""


def select_text(page, start, end):
    editor(page).evaluate("(box, [start, end]) => box.setSelectionRange(start, end)", [start, end])


def write(page, text):
    """The cursor ends up at the text's `|`."""
    editor(page).fill(text.replace("|", ""))
    select_text(page, text.index("|"), text.index("|"))


def history(page):
    open_tab(page, "History")
    return page.locator("#history code")


def test_sql_is_highlighted_exactly_under_the_text(workbench):
    page = workbench
    editor(page).fill("select sum(1.5)::DATE, 'it''s -- no' AS \"a;b\" /* x /* y */ z */ from t.end -- done")
    expected = {
        "keyword": ["select", "AS", "from"],
        "function": ["sum"],
        "number": ["1.5"],
        "type": ["DATE"],
        "string": ["'it''s -- no'"],
        "quoted": ['"a;b"'],
        "comment": ["/* x /* y */ z */", "-- done"],
    }
    for colour, texts in expected.items():
        expect(page.locator(f"#highlighted .sql-{colour}")).to_have_text(texts)
    # If the two broke their lines differently, one would be higher.
    editor(page).fill("\n".join(f"\tSELECT '{'日本 🙂 ' * n}', {'long_name' * n},{' ' * n}" for n in range(60)) + "\n")
    for width in [1360, 777, 360]:
        page.set_viewport_size({"width": width, "height": 700})
        heights = page.evaluate("""() => {
            const box = document.getElementById("sql");
            box.style.height = 0;
            return [box.scrollHeight, document.getElementById("highlighted").offsetHeight];
        }""")
        assert heights[0] == heights[1]


def test_the_cursor_stays_in_view(workbench):
    page = workbench
    lines = page.locator("#highlighted .line")
    editor(page).fill("\n".join(f"-- {n}" for n in range(100)))
    page.keyboard.press("Control+Home")
    expect(lines.first).to_be_in_viewport()
    page.keyboard.press("Control+End")
    page.keyboard.type("\n\nSELECT 1")
    expect(lines).to_have_count(102)
    expect(lines.last).to_be_in_viewport(ratio=0.9)


def test_it_runs_the_statement_at_the_cursor_the_selection_or_all(workbench):
    page = workbench
    for text, value in [
        ("SELECT 'a;|b'; SELECT 2", "a;b"),
        ("SELECT 1;|SELECT 2", "1"),
        ("SELECT 1; -- one; |\nSELECT 2", "1"),
        ("SELECT 1;\n-- |two;\nSELECT /* ; */ 2;", "2"),
        ("SELECT 1;\nSELECT $$;$$;\n\n|", ";"),
    ]:
        write(page, text)
        page.keyboard.press("Control+Enter")
        expect(cells(page)).to_have_text([value])
        until_run_ends(page)
    editor(page).fill("SELECT 3 + 4")
    select_text(page, 0, len("SELECT 3"))
    press_button(page, "Run")
    expect(cells(page)).to_have_text(["3"])

    editor(page).fill("CREATE TEMP VIEW v AS SELECT 5; SELECT * FROM v; SELECT 6; SELECT nothing; SELECT 7")
    press_button(page, "Run all")
    expect(page.locator("#summary")).to_have_text("Statement 4 of 5: Failed")
    expect(cells(page)).to_have_text(["6"])
    page.get_by_label("The statement whose result is shown").select_option(label="SELECT * FROM v")
    expect(cells(page)).to_have_text(["5"])


def test_an_error_is_marked_where_it_is(workbench):
    page = workbench
    run_sql(page, "SELECT 1;\n\n  SELECT '🙂🙂', 2 AS a oops FROM region")
    expect(page.locator(".sql-error")).to_have_text("oops")
    expect(page.locator("#sql-error")).to_contain_text("Line: 3, Column: 23")
    press_button(page, "Go to the error")
    page.keyboard.type(",")
    expect(editor(page)).to_have_value("SELECT 1;\n\n  SELECT '🙂🙂', 2 AS a ,oops FROM region")
    expect(page.locator(".sql-error")).to_have_count(0)
    run_sql(page, "SELECT 1 +")
    expect(page.locator(".sql-error")).to_have_text("+")


def test_tables_columns_and_functions_are_completed(workbench):
    page = workbench
    run_sql(page, 'CREATE TEMP VIEW "Odd name" AS SELECT 1 AS "Page views", 2 AS "order"')
    expect(page.locator("#tables")).to_contain_text("Odd name")
    for text, typed, label, expected in [
        ("SELECT * FROM |", "lin", "lineitem", "SELECT * FROM lineitem"),
        ("SELECT * FROM region, |", "nat", "nation", "SELECT * FROM region, nation"),
        ("SELECT | FROM orders", "totalp", "o_totalprice", "SELECT o_totalprice FROM orders"),
        ("SELECT n| FROM region r, nation n", ".", "n_nationkey", "SELECT n.n_nationkey FROM region r, nation n"),
        ("SELECT |", "date_tru", "date_trunc", "SELECT date_trunc("),
        ("SELECT 1 FROM |", "od", "Odd name", 'SELECT 1 FROM "Odd name"'),
        ('SELECT | FROM "Odd name"', '"Pa', "Page views", 'SELECT "Page views" FROM "Odd name"'),
        ("WITH mine AS (SELECT 1) FROM |", "mi", "mine", "WITH mine AS (SELECT 1) FROM mine"),
    ]:
        write(page, text)
        page.keyboard.type(typed)
        expect(page.locator('.suggestion[aria-selected="true"] span')).to_have_text(label)
        page.keyboard.press("Tab")
        expect(editor(page)).to_have_value(expected)

    # Enter takes a completion only from somebody who has turned to the list.
    write(page, "  SELECT * FROM |")
    page.keyboard.type("par")
    expect(page.locator(".suggestion span")).to_have_text(["part", "partsupp"])
    page.keyboard.press("Enter")
    expect(editor(page)).to_have_value("  SELECT * FROM par\n  ")
    write(page, "SELECT * FROM par|")
    page.keyboard.press("Control+Space")
    expect(page.locator(".suggestion")).to_have_count(2)
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(editor(page)).to_have_value("SELECT * FROM partsupp")


def test_undo_takes_back_what_the_page_has_written(workbench):
    page = workbench
    run_sql(page, "SELECT 'from the history'")
    write(page, "SELECT * FROM regi|")
    page.keyboard.press("Control+Space")
    page.get_by_role("option", name="region").click()
    page.keyboard.press("Control+/")
    expect(editor(page)).to_have_value("-- SELECT * FROM region")
    page.keyboard.press("Control+z")
    expect(editor(page)).to_have_value("SELECT * FROM region")
    history(page).filter(has_text="from the history").click()
    expect(editor(page)).to_have_value("SELECT * FROM region;\n\nSELECT 'from the history'")
    for earlier in ["SELECT * FROM region", "SELECT * FROM regi"]:
        page.keyboard.press("Control+z")
        expect(editor(page)).to_have_value(earlier)


def test_text_survives_a_reload_a_second_tab_and_closing(workbench, profile, server):
    first = workbench
    editor(first).fill("SELECT 'first tab'")
    first.reload()
    expect(editor(first)).to_have_value("SELECT 'first tab'")
    second = profile.new_page()
    visit(second, server)
    expect(editor(second)).to_have_value("SELECT 'first tab'")
    editor(second).fill("SELECT 'second tab'")
    first.bring_to_front()
    expect(history(first).filter(has_text="second tab")).to_have_count(1)
    first.reload()
    expect(editor(first)).to_have_value("SELECT 'first tab'")
    first.close()
    second.close()
    third = profile.new_page()
    visit(third, server)
    expect(editor(third)).to_have_value("SELECT 'second tab'")
    expect(history(third).filter(has_text="first tab")).to_have_count(1)


@chromium_only
def test_the_history_has_the_users_own_statements_from_any_client(page, server_with_users):
    long_statement = f"SELECT 'from a notebook', '{'x' * 500}' AS its_end"
    for user, sql in [("root", long_statement), ("bob", "SELECT 'from bob'")]:
        with server_with_users.log_in(user, PASSWORDS[user]) as connection:
            connection.execute(sql).fetchall()
    visit(page, server_with_users, "root")
    for sql in ["SELECT 1", "SELECT 2", "SELECT 1"]:
        run_sql(page, sql)
    editor(page).fill("")
    page.reload()
    expect(page.locator("#ended")).to_contain_text("from bob")
    expect(history(page)).to_contain_text(["SELECT 1", "SELECT 2", "from a notebook"])
    expect(history(page)).to_have_count(3)
    page.get_by_label("Search the history").fill("NOTEBOOK")
    history(page).click()
    expect(editor(page)).to_have_value(long_statement)


@chromium_only
def test_no_secret_is_stored(page):
    with Server() as server:
        visit(page, server)
        for sql in [
            "CREATE USER ann PASSWORD 'hunter2'",
            "CREATE SECRET s (KEY_ID 'a', SECRET 'hunter2')",
            "CREATE EXTERNAL TABLE t STORED AS PARQUET LOCATION 't' OPTIONS ('aws.session_token' 'hunter2')",
            "/* first */ SET s3_access_key = 'hunter2'",
            "SELECT 'http://ann:hunter2@127.0.0.1/t'",
            "SELECT 'http://127.0.0.1/t?sig=hunter2'",
            "SELECT 'still typing http://ann:hunter2",
            "-- later\n-- CREATE SECRET s (\n-- SECRET 'hunter2')\nSELECT 1",
            "-- SET token = 'hunter2'\nSELECT 1",
        ]:
            run_sql(page, f"SELECT 'harmless';\n{sql}")
            assert "harmless" in stored(page) and "hunter2" not in stored(page), sql
        page.reload()
        expect(editor(page)).to_have_value("SELECT 'harmless';\n/* A statement with a secret was not kept. */")
        lookalikes = "SELECT 'password', token FROM 'http://127.0.0.1:9000/t';\nUPDATE t\nSET token = 'a'"
        editor(page).fill(lookalikes)
        page.reload()
        expect(editor(page)).to_have_value(lookalikes)


@chromium_only
@pytest.mark.parametrize("trouble", ["refused", "full"])
def test_it_works_without_storage_and_says_so(page, server, trouble):
    if trouble == "refused":
        page.add_init_script(REFUSE_STORAGE)
    visit(page, server)
    if trouble == "full":
        page.evaluate(FILL_STORAGE)
    run_sql(page, "CREATE TEMP VIEW v AS SELECT 41 + 1")
    run_sql(page, "SELECT * FROM v")
    expect(cells(page)).to_have_text(["42"])
    expect(page.get_by_text("This browser cannot store the text")).to_be_visible()
    expect(history(page).filter(has_text="41 + 1")).to_have_count(1)


@chromium_only
def test_stored_values_of_another_format_are_ignored(workbench):
    page = workbench
    run_sql(page, "SELECT 1")
    for value in ["{not json", '{"version": 2, "value": {"text": "newer"}}', '{"version": 1, "value": [7]}']:
        page.goto(page.url + "healthz")
        page.evaluate("(value) => Object.keys(localStorage).forEach((key) => (localStorage[key] = value))", value)
        page.evaluate("sessionStorage.clear()")
        page.go_back()
        expect(editor(page)).to_be_visible()
        expect(editor(page)).to_have_value("")
        run_sql(page, "SELECT 'works'")
        expect(history(page).filter(has_text="SELECT 'works'")).to_have_count(1)
