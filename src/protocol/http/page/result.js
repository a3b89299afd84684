// The pane below the editor: the results of the last run, each as a table, a chart or a plan, and what can be done
// with them.

import { clearChart, showChart } from "./chart.js";
import { cellsAsText, copyText } from "./clipboard.js";
import { QueryDetail } from "./detail.js";
import { byId, element, setText, tabs } from "./dom.js";
import { save } from "./download.js";
import { abridge, count, counted, oneLine } from "./format.js";
import { Grid } from "./grid.js";
import { openViewer } from "./viewer.js";

/**
 * @typedef {null | string | {start: string}} Cell an object is the start of a value too large to preview
 * @typedef {{id: string, sql: string, columns: import("./catalog.js").Column[],
 *   preview: {rows: Cell[][], has_more: boolean}}} Result
 */

/** Each may take many megabytes. */
const MOST_RESULTS = 10;

const pane = byId("output");
const chooser = byId("result-choice");
const grid = new Grid(byId("grid"), { onOpen: viewValue, onCopy: copyCells });
const plan = new QueryDetail(byId("plan-panel"));

let results = [];
let shown = null;
let queryId = null;

function showTab() {
  const { tab } = pane.dataset;
  pane.classList.toggle("has-rows", shown !== null);
  plan.follow(tab === "plan" ? queryId : null);
  if (tab === "chart" && shown) showChart(shown);
}

const selectTab = tabs(byId("result-tabs"), (name) => {
  pane.dataset.tab = name;
  showTab();
});

function show(result) {
  shown = result;
  queryId = result?.id ?? null;
  showTab();
  grid.show(result?.columns ?? [], result?.preview.rows ?? []);
  const note = result?.preview.has_more ? `Only the first ${count(result.preview.rows.length)} rows are shown. ` : "";
  setText(byId("preview-note"), note && `${note}Saving gives them all.`);
  setText(byId("result-sql"), oneLine(result?.sql ?? ""));
  setText(byId("copied"), "");
}

function showChoices() {
  chooser.replaceChildren(...results.map(({ sql }) => element("option", abridge(oneLine(sql), 80))));
  chooser.selectedIndex = results.length - 1;
  chooser.hidden = results.length < 2;
  byId("result-sql").hidden = !chooser.hidden;
}

/** @type {() => void} */
export function clearResults() {
  results = [];
  showChoices();
  show(null);
  clearChart();
}

/**
 * A statement without rows has only a plan to show.
 * @type {(result: Result | {id: string}) => void}
 */
export function addResult(result) {
  if (!result.preview) {
    if (!shown) followQuery(result.id);
    return;
  }
  results = [...results, result].slice(-MOST_RESULTS);
  showChoices();
  show(result);
}

/**
 * Lets the plan's tab show a query that has no result yet.
 * @type {(id: string) => void}
 */
export function followQuery(id) {
  queryId = id;
  plan.follow(pane.dataset.tab === "plan" ? id : null);
}

function viewValue() {
  const { row, column } = grid.cursor;
  if (shown?.preview.rows[row]) openViewer(shown.columns[column], row, shown.preview.rows[row][column]);
}

async function copyCells({ top, bottom, left, right }, withNames) {
  const columns = shown.columns.slice(left, right + 1);
  const rows = shown.preview.rows.slice(top, bottom + 1).map((row) => row.slice(left, right + 1));
  const isCopied = await copyText(cellsAsText(columns, rows, withNames));
  const isCut = rows.some((row) => row.some((cell) => cell?.start !== undefined));
  const outcome = `Copied ${counted(rows.length * columns.length, "cell")}${isCut ? ", one only in part" : ""}.`;
  setText(byId("copied"), isCopied ? outcome : "The browser refused to copy.");
}

chooser.addEventListener("change", () => show(results[chooser.selectedIndex]));
byId("view-value").addEventListener("click", viewValue);
byId("copy").addEventListener("click", () => {
  // With nothing chosen, people mean the whole table.
  if (grid.hasSelection) copyCells(grid.selection, false);
  else copyCells(grid.everything, true);
});
byId("save-csv").addEventListener("click", () => save(shown.sql, "csv"));
byId("save-parquet").addEventListener("click", () => save(shown.sql, "parquet"));
selectTab("table");
