// The box that runs SQL, and the tables beside it.

import { byId, call, element, setText, time } from "./base.js";
import { openDetail, rowCount } from "./queries.js";

const LISTED_TABLES = 500;
const box = byId("sql");
let [running, lastId, tables] = [null, null, []];

function resultTable(columns, rows) {
  const cell = (tag, column, ...content) => element(column.is_number ? `${tag}.number` : tag, ...content);
  const head = columns.map((column) => cell("th", column, column.name, element("small.quiet", column.type)));
  const value = (text, index) => cell("td", columns[index], text ?? element("i.quiet", "NULL"));
  const body = rows.map((row) => element("tr", ...row.map(value)));
  return element("table", element("thead", element("tr", ...head)), element("tbody", ...body));
}

async function run() {
  const sql = box.value.slice(box.selectionStart, box.selectionEnd).trim() || box.value;
  if (running || !sql.trim()) return;
  const began = performance.now();
  running = new AbortController();
  [byId("run").disabled, byId("stop").hidden, byId("show-plan").hidden] = [true, false, true];
  byId("result").replaceChildren();
  setText(byId("sql-error"), "");
  setText(byId("summary"), "Running…");
  try {
    const { id, columns, preview, added } = await call("sql", { body: { sql }, signal: running.signal });
    let outcome = added ? `Changed ${rowCount(added)}` : "Done";
    if (preview) {
      outcome = (preview.has_more ? "The first " : "") + rowCount(preview.rows.length);
      byId("result").append(resultTable(columns, preview.rows));
      [lastId, byId("show-plan").hidden] = [id, false];
    } else {
      loadTables();
    }
    setText(byId("summary"), `${outcome} in ${time(performance.now() - began)}`);
  } catch (error) {
    setText(byId("summary"), running.signal.aborted ? "Stopped" : "");
    setText(byId("sql-error"), running.signal.aborted ? "" : error.message);
  }
  [running, byId("run").disabled, byId("stop").hidden] = [null, false, true];
  document.dispatchEvent(new Event("queries-changed"));
}

function tableEntry({ catalog, schema, name, kind }) {
  const quoted = (part) => `"${part.replaceAll('"', '""')}"`;
  const parts = catalog === "alula" ? [schema, name] : [catalog, schema, name];
  const label = parts.length === 2 && schema === "public" ? name : parts.join(".");
  const columns = element("div.columns");
  const entry = element("details", element("summary", label, element("small.quiet", kind === "table" ? "" : kind)), columns);
  const sample = element("button", "Preview");
  sample.addEventListener("click", () => {
    box.value = `SELECT * FROM ${parts.map(quoted).join(".")} LIMIT 100`;
    run();
  });
  // Only this lists the table's files.
  entry.addEventListener("toggle", async () => {
    if (!entry.open) return;
    columns.replaceChildren(element("span.quiet", "Opening…"));
    try {
      const found = await call("columns", { body: { catalog, schema, name } });
      const line = (column) => element("div", element("span", column.name), element("small.quiet", column.type));
      columns.replaceChildren(...found.map(line), sample);
    } catch (error) {
      columns.replaceChildren(element("p.error", error.message));
    }
  });
  return entry;
}

function showTables() {
  const wanted = byId("table-filter").value.toLowerCase();
  const matching = tables.filter(({ name }) => name.toLowerCase().includes(wanted));
  const more = matching.length > LISTED_TABLES ? `and ${matching.length - LISTED_TABLES} more` : "";
  byId("tables").replaceChildren(...matching.slice(0, LISTED_TABLES).map(tableEntry), element("p.quiet", more));
}

export async function loadTables() {
  try {
    tables = (await call("tables")).filter(({ schema }) => schema !== "information_schema");
    showTables();
  } catch (error) {
    byId("tables").replaceChildren(element("p.error", error.message));
  }
}

byId("run").addEventListener("click", run);
byId("stop").addEventListener("click", () => running?.abort());
byId("show-plan").addEventListener("click", () => openDetail(lastId));
byId("table-filter").addEventListener("input", showTables);
box.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) run();
});
