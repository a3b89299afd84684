// Runs statements one after another, and says how far they have come and how they ended.

import { call } from "./api.js";
import { byId, setEnabled, setProgress, setText } from "./dom.js";
import { isDownload } from "./download.js";
import { allStatements, chosenStatements, clearError, goToError, markError, textarea } from "./editor.js";
import { counted, duration, percent } from "./format.js";
import { remember } from "./history.js";
import { showView } from "./layout.js";
import { addResult, clearResults, followQuery } from "./result.js";
import { onSession, refreshOverview } from "./session.js";
import { onPreview, refreshTables } from "./tables.js";

/** @typedef {{sql: string, start?: number, end?: number}} Statement it has no position unless it is in the editor */

/** The run in progress, or null. `label` says which of several statements it is at. */
let current = null;

function showError(message, isMarked) {
  byId("failure").hidden = !message;
  byId("go-to-error").hidden = !isMarked;
  setText(byId("sql-error"), message);
}

function showBusy(isBusy) {
  if (!isBusy && document.activeElement === byId("stop")) byId("run").focus();
  setEnabled(byId("run"), !isBusy);
  setEnabled(byId("run-all"), !isBusy);
  byId("stop").hidden = !isBusy;
  byId("progress").hidden = !isBusy;
  byId("output").setAttribute("aria-busy", isBusy);
  setProgress(byId("progress"), 0);
  setText(byId("elapsed"), "");
}

function describeOutcome({ preview, added }) {
  if (!preview) return added ? `Changed ${counted(added, "row")}` : "Done";
  return (preview.has_more ? "The first " : "") + counted(preview.rows.length, "row");
}

function showFailure(statement, error) {
  if (error.status === 0) {
    showError("The connection to the server was lost. A statement that writes may or may not have taken effect.");
  } else if (statement.start === undefined) {
    showError(error.message);
  } else {
    const { message, isMarked } = markError(statement, error.message);
    showError(message, isMarked);
  }
}

/** Says whether the statement succeeded. */
async function runStatement(statement) {
  const { label, controller } = current;
  const began = performance.now();
  const say = (text) => setText(byId("summary"), label + text);
  if (statement.start !== undefined) remember(statement.sql);
  showBusy(true);
  say("Running…");
  try {
    const answer = await call("sql", { body: { sql: statement.sql }, signal: controller.signal });
    say(`${describeOutcome(answer)} in ${duration(performance.now() - began)}`);
    addResult({ ...answer, sql: statement.sql });
    if (!answer.preview) refreshTables();
    return true;
  } catch (error) {
    say(controller.signal.aborted ? "Stopped" : "Failed");
    if (!controller.signal.aborted) showFailure(statement, error);
    return false;
  }
}

/** Stops at the first statement that fails. */
async function run(statements) {
  showView("query");
  if (current) return setText(byId("summary"), `${current.label}Still running. Stop it to run something else.`);
  if (!statements.length) return setText(byId("summary"), "There is no statement to run.");
  current = { controller: new AbortController() };
  clearError();
  showError("");
  clearResults();
  for (const [index, statement] of statements.entries()) {
    current.label = statements.length > 1 ? `Statement ${index + 1} of ${statements.length}: ` : "";
    if (!(await runStatement(statement))) break;
  }
  current = null;
  showBusy(false);
  refreshOverview();
}

function showProgress({ live }) {
  const own = live.filter((query) => query.is_from_here && !isDownload(query.id));
  const query = own.sort((a, b) => a.started_at - b.started_at).at(-1);
  if (!current || !query) return;
  const state = query.state === "queued" ? "queued" : query.progress >= 0.01 && percent(query.progress);
  setProgress(byId("progress"), query.progress);
  setText(byId("elapsed"), [duration(query.elapsed_ms), state].filter(Boolean).join(" · "));
  followQuery(query.id);
}

byId("run").addEventListener("click", () => run(chosenStatements()));
byId("run-all").addEventListener("click", () => run(allStatements()));
byId("stop").addEventListener("click", () => current?.controller.abort());
byId("go-to-error").addEventListener("click", goToError);
textarea.addEventListener("input", () => (byId("go-to-error").hidden = true));
byId("work").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  if (!event.repeat) run(event.shiftKey ? allStatements() : chosenStatements());
});

onPreview((sql) => {
  run([{ sql }]);
  // In a narrow window, the button that had the focus is now out of view.
  if (!byId("side").offsetParent) byId("run").focus();
});
onSession("overview", showProgress);
onSession("suspend", () => {
  current?.controller.abort();
  showError("");
  setText(byId("summary"), "");
  clearResults();
});
