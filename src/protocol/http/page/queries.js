// The lists of queries, and one query's figures and plan.

import { byId, bytes, call, count, element, setText, time } from "./base.js";

let shownId = null;

const announceChange = () => document.dispatchEvent(new Event("queries-changed"));

function newRow({ id, sql, user }, isLive) {
  const text = element("button.sql", sql.replace(/\s+/g, " "));
  text.addEventListener("click", () => openDetail(id));
  const row = element("div.query", element("span.state"), text, element("span.quiet.who", user), element("span.time"));
  if (isLive) {
    const cancel = element("button.danger", "Cancel");
    cancel.addEventListener("click", () => {
      cancel.disabled = true;
      const failed = () => (cancel.disabled = false);
      call(`queries/${id}/cancel`, { body: {} }).then(announceChange, failed);
    });
    row.append(element("progress"), cancel);
  } else {
    row.append(element("span.quiet.rows"));
  }
  row.dataset.id = id;
  return row;
}

/** Rows stay the same elements, so that a refresh takes no click or focus away. */
function showList(list, queries, isLive) {
  const wanted = new Set(queries.map((query) => query.id));
  [...list.children].filter((row) => !wanted.has(row.dataset.id)).forEach((row) => row.remove());
  const rows = new Map([...list.children].map((row) => [row.dataset.id, row]));
  queries.forEach((query, index) => {
    const row = rows.get(query.id) ?? list.insertBefore(newRow(query, isLive), list.children[index] ?? null);
    row.dataset.state = query.state;
    setText(row.querySelector(".state"), query.state);
    setText(row.querySelector(".time"), time(query.elapsed_ms));
    if (!isLive) setText(row.querySelector(".rows"), rowCount(query.rows));
    else if (query.progress > 0 || query.state === "queued") row.querySelector("progress").value = query.progress;
    else row.querySelector("progress").removeAttribute("value");
  });
}

export const rowCount = (rows) => (rows === 1 ? "1 row" : `${count(rows)} rows`);

export function showQueries({ live, live_count, ended }) {
  const all = live_count > live.length ? `${live.length} of ${count(live_count)}` : live_count;
  setText(byId("live-count"), live_count ? String(all) : "");
  showList(byId("live"), live, true);
  showList(byId("ended"), ended, false);
}

/** Operators come each before its children, with their depth. */
function planTree(operators) {
  const total = operators.reduce((sum, operator) => sum + operator.time_ms, 0);
  const levels = [element("ul")];
  for (const { depth, text, rows, time_ms, spilled_bytes } of operators) {
    const [, name, detail] = text.match(/^(\w+?)(?:Exec)?\b:? ?(.*)$/s) ?? [text, "", text];
    const share = Object.assign(element("meter"), { value: total ? time_ms / total : 0 });
    const figures = [rows === null ? "" : rowCount(rows), spilled_bytes ? `spilled ${bytes(spilled_bytes)}` : ""];
    const summary = element("span.quiet.about", detail);
    summary.title = detail;
    const amount = element("span.quiet", figures.filter(Boolean).join(", "));
    const line = element("div.operator", element("b", name), summary, amount, element("span.time", time(time_ms)), share);
    levels[depth + 1] = element("ul");
    levels[depth].append(element("li", line, levels[depth + 1]));
  }
  return operators.length ? [levels[0]] : [];
}

function facts(query) {
  const readAndPruned = (read, pruned) => `${count(read)} read, ${count(pruned)} pruned`;
  return Object.entries({
    State: query.state,
    User: query.user,
    Client: query.client ?? "unknown",
    Started: new Date(query.started_at / 1000).toLocaleString("sv"),
    Elapsed: time(query.elapsed_ms),
    Queued: time(query.queued_ms),
    Progress: `${Math.round(100 * query.progress)}%`,
    Rows: count(query.rows),
    Files: readAndPruned(query.files_read, query.files_pruned),
    "Row groups": readAndPruned(query.row_groups_read, query.row_groups_pruned),
    "Read, spilled": `${bytes(query.bytes_read)}, ${bytes(query.spilled_bytes)}`,
    "Peak memory": bytes(query.peak_memory_bytes),
  }).map(([name, value]) => element("div", element("dt", name), element("dd", value)));
}

async function showDetail(id) {
  try {
    const { query, plan } = await call(`queries/${id}`);
    if (id !== shownId) return;
    setText(byId("detail-sql"), query.sql);
    setText(byId("detail-reason"), query.reason ?? "");
    byId("facts").replaceChildren(...facts(query));
    byId("plan").replaceChildren(...planTree(plan));
    // Its figures are final.
    if (query.release_ms !== null) shownId = null;
  } catch (error) {
    setText(byId("detail-reason"), error.message);
  }
}

export async function refreshDetail() {
  if (shownId && byId("detail").open) await showDetail(shownId);
}

export async function openDetail(id) {
  ["detail-sql", "facts", "plan"].forEach((part) => byId(part).replaceChildren());
  setText(byId("detail-id"), (shownId = id));
  await showDetail(id);
  byId("detail").showModal();
}
