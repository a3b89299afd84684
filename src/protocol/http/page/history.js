// The history in the side panel: the statements that the user ran here and elsewhere, and other tabs' drafts.

import { call } from "./api.js";
import { button, byId, element, setText, syncList } from "./dom.js";
import { appendStatement } from "./editor.js";
import { abridge, moment } from "./format.js";
import { showView } from "./layout.js";
import { splitStatements } from "./lexer.js";
import { holdsSecret } from "./secrets.js";
import { onSession } from "./session.js";
import { browserStore, userPrefix } from "./storage.js";

/** @typedef {{sql: string, at: number, note?: string, id?: string}} Entry `id` is the query that has the whole text */

const MOST_STATEMENTS = 200;
/** Browsers allow about five million, and the drafts need room too. */
const MOST_CHARACTERS = 1_000_000;

let key = null;
let drafts = null;
/** The history, while the browser refuses to store it. */
let unstored = null;
let fromServer = [];

/** Another tab may have added to it, so it is read each time. */
function ownEntries() {
  const stored = unstored ?? browserStore.read(key);
  return Array.isArray(stored) ? stored.filter((entry) => typeof entry?.sql === "string") : [];
}

/**
 * Notes a statement before it runs, so that it is kept whatever happens then.
 * @type {(sql: string) => void}
 */
export function remember(sql) {
  if (!key || sql.length > MOST_CHARACTERS / 4 || holdsSecret(sql)) return;
  const all = [{ sql, at: Date.now() }, ...ownEntries().filter((entry) => entry.sql !== sql)];
  const kept = [];
  let characters = 0;
  for (const entry of all.slice(0, MOST_STATEMENTS)) {
    characters += entry.sql.length;
    if (characters <= MOST_CHARACTERS) kept.push(entry);
  }
  unstored = browserStore.write(key, kept) ? null : kept;
  showHistory();
}

/** The overview cuts long statements, and also lists calls that are no SQL, as comments. */
function serverEntries({ user, live, ended }) {
  const isOwn = (query) => user === null || query.user === user;
  const isStatement = ({ sql }) => !holdsSecret(sql) && (sql.endsWith("…") || splitStatements(sql).length > 0);
  const entry = ({ id, sql, started_at }) => ({ sql, at: started_at / 1000, id: sql.endsWith("…") ? id : undefined });
  return [...live, ...ended].filter(isOwn).filter(isStatement).map(entry);
}

function allEntries() {
  const own = ownEntries();
  const isCutCopy = ({ sql, id }) => id && own.some((entry) => entry.sql.startsWith(sql.slice(0, -1)));
  const otherDrafts = drafts.others().map(({ text, savedAt }) => ({ sql: text, at: savedAt, note: "draft" }));
  const all = [...own, ...fromServer.filter((entry) => !isCutCopy(entry)), ...otherDrafts];
  const newest = new Map();
  for (const entry of all.sort((a, b) => b.at - a.at)) {
    if (!newest.has(entry.sql)) newest.set(entry.sql, entry);
  }
  return [...newest.values()];
}

async function reuse({ sql, id }) {
  try {
    const whole = id ? (await call(`queries/${id}`)).query.sql : sql;
    const isCut = id && whole.endsWith("…");
    showView("query");
    appendStatement(whole);
    setText(byId("history-error"), isCut ? "The server kept only the start of that statement." : "");
  } catch (error) {
    setText(byId("history-error"), error.message);
  }
}

function entryElement(entry) {
  const made = button("entry", () => reuse(entry), element("code", abridge(entry.sql, 300)), element("small.quiet"));
  made.title = "Add to the editor";
  return made;
}

function showHistory() {
  if (!key || byId("history-panel").hidden) return;
  const wanted = byId("history-filter").value.trim().toLowerCase();
  const matching = allEntries().filter(({ sql }) => sql.toLowerCase().includes(wanted));
  const update = (made, { at, note }) => setText(made.lastChild, note ? `${moment(at)} · ${note}` : moment(at));
  syncList(byId("history"), matching, { key: ({ sql }) => sql, create: entryElement, update });
}

/** @type {(user: string | null, ownDrafts: import("./drafts.js").Drafts) => void} */
export function startHistory(user, ownDrafts) {
  key = `${userPrefix(user)}history`;
  drafts = ownDrafts;
}

byId("history-filter").addEventListener("input", showHistory);
for (const type of ["click", "keydown"]) byId("side-tabs").addEventListener(type, showHistory);
onSession("overview", (overview) => {
  fromServer = serverEntries(overview);
  showHistory();
});
onSession("suspend", () => byId("history").replaceChildren());
onSession("logout", () => (key = null));
