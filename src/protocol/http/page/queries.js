// The lists of live and recent queries, and the dialog that shows one of them.

import { call } from "./api.js";
import { QueryDetail } from "./detail.js";
import { button, byId, element, setEnabled, setProgress, setText, syncList, withAttributes } from "./dom.js";
import { count, counted, duration, oneLine } from "./format.js";
import { onSession, refreshOverview } from "./session.js";

/** A finger does not hover, so the list also holds still for this long after a cancel. */
const HOLD_MS = 1500;

const liveList = byId("live");
const dialog = byId("detail");
const detail = new QueryDetail(byId("detail-body"));

/** The queries of the live list, in its order. */
let listed = [];
let holdUntil = 0;

function openDetail(id) {
  detail.follow(id);
  dialog.showModal();
}

async function cancel(event, id) {
  const pressed = event.currentTarget;
  if (event.detail > 1 || pressed.ariaDisabled === "true") return;
  holdUntil = performance.now() + HOLD_MS;
  setEnabled(pressed, false);
  try {
    await call(`queries/${id}/cancel`, { body: {} });
    setText(byId("cancel-error"), "");
  } catch (error) {
    setEnabled(pressed, true);
    setText(byId("cancel-error"), `The query was not cancelled: ${error.message}`);
  }
  refreshOverview();
}

function queryRow({ id, sql, user }, ...rest) {
  const text = button("sql", () => openDetail(id), oneLine(sql));
  const who = element("span.quiet.who", user);
  return element("div.query", element("span.state"), text, who, element("span.time"), ...rest);
}

function updateRow(row, { state, elapsed_ms }) {
  row.dataset.state = state;
  setText(row.querySelector(".state"), state);
  setText(row.querySelector(".time"), duration(elapsed_ms));
}

function liveRow(query) {
  const bar = withAttributes(element("progress"), { "aria-label": "Progress" });
  return queryRow(query, bar, button("small.danger", (event) => cancel(event, query.id), "Cancel"));
}

function updateLiveRow(row, query) {
  updateRow(row, query);
  setProgress(row.querySelector("progress"), query.progress);
  if (query.state !== "running" && query.state !== "queued") setEnabled(row.lastChild, false);
}

function updateEndedRow(row, query) {
  updateRow(row, query);
  setText(row.querySelector(".rows"), counted(query.rows, "row"));
}

/**
 * No row may move while somebody aims at a Cancel button, or the click would cancel another query. So new rows go to
 * the end, and a query that has ended keeps its row while the pointer or the keyboard's focus is in the list.
 */
function liveRows(live, ended) {
  const isHeld = liveList.matches(":hover, :has(:focus-visible)") || performance.now() < holdUntil;
  const unlisted = new Map(live.map((query) => [query.id, query]));
  const rows = [];
  for (const old of listed) {
    if (unlisted.has(old.id)) rows.push(unlisted.get(old.id));
    else if (isHeld) rows.push(ended.find(({ id }) => id === old.id) ?? { ...old, state: "ended" });
    unlisted.delete(old.id);
  }
  return [...rows, ...unlisted.values()];
}

function showQueries({ live, live_count, ended }) {
  const key = ({ id }) => id;
  listed = liveRows(live, ended);
  syncList(liveList, listed, { key, create: liveRow, update: updateLiveRow });
  const endedRow = (query) => queryRow(query, element("span.quiet.rows"));
  syncList(byId("ended"), ended, { key, create: endedRow, update: updateEndedRow });
  setText(byId("live-count"), live_count > live.length ? `${live.length} of ${count(live_count)}` : "");
  setText(byId("live-badge"), live_count ? count(live_count) : "");
}

// The event comes late, and the dialog may show another query by then.
dialog.addEventListener("close", () => dialog.open || detail.follow(null));
onSession("overview", showQueries);
onSession("suspend", () => {
  listed = [];
  showQueries({ live: [], live_count: 0, ended: [] });
});
