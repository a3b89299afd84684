// Decides what may complete the name at the cursor. It goes by the tokens nearby, since half-typed SQL does not parse.

import { columnsOf, knownFunctions, knownTables, shortName, shortPath } from "./catalog.js";
import { KEYWORDS, TYPES, isCode, nameOf, quoteName, tokenize } from "./lexer.js";

/**
 * @typedef {{label: string, text: string, kind: string, detail?: string, help?: string}} Suggestion
 * @typedef {{start: number, end: number, prefix: string, qualifier: string[], wantsTable: boolean,
 *   tokens: import("./lexer.js").Token[]}} Context `tokens` are the statement's, without the name being typed
 */

const MOST_SUGGESTIONS = 50;
const MOST_OPENED_TABLES = 12;
const BEFORE_TABLE = new Set("FROM JOIN INTO UPDATE TABLE VIEW DESCRIBE SUMMARIZE TRUNCATE OPTIMIZE VACUUM".split(" "));
const CLAUSES = new Set("SELECT FROM WHERE GROUP HAVING QUALIFY WINDOW ORDER LIMIT SET VALUES".split(" "));
/** `FROM` within their brackets is followed by a value. */
const CALLS_WITH_FROM = new Set(["EXTRACT", "SUBSTRING", "TRIM", "OVERLAY"]);

const isName = (token) => token?.kind === "word" || token?.kind === "quoted";
const wordOf = (token) => (token?.kind === "word" ? token.text.toUpperCase() : "");
const isSame = (a, b) => a.toLowerCase() === b.toLowerCase();
const endsWith = (path, end) => isSame(path.slice(-end.length).join("\0"), end.join("\0"));
const pathOf = ({ catalog, schema, name }) => [catalog, schema, name];

/** For each token, and for the end, whether a table's name may start there. */
function tablePositions(tokens) {
  const levels = [{}];
  const positions = [false];
  tokens.forEach((token, index) => {
    const previous = wordOf(tokens[index - 1]);
    const word = wordOf(token);
    if (token.text === "(" || token.text === "[") levels.push({ isCall: CALLS_WITH_FROM.has(previous) });
    if ((token.text === ")" || token.text === "]") && levels.length > 1) levels.pop();
    const level = levels.at(-1);
    const takesValue = word === "FROM" && (level.isCall || previous === "DISTINCT");
    if (CLAUSES.has(word) && !takesValue) level.clause = word;
    positions.push((BEFORE_TABLE.has(word) && !takesValue) || (token.text === "," && level.clause === "FROM"));
  });
  return positions;
}

/**
 * Null within a string, a comment or a number.
 * @type {(text: string, cursor: number) => Context | null}
 */
export function contextAt(text, cursor) {
  const all = tokenize(text);
  const touched = all.find(({ start, end }) => start < cursor && cursor <= end);
  if (["string", "comment", "number"].includes(touched?.kind)) return null;
  let start = cursor;
  let end = cursor;
  let prefix = "";
  let following = all.filter((token) => token.start >= cursor);
  if (isName(touched)) {
    // A quote that was just opened takes in what follows, up to another name's quote. That must not be replaced.
    const isBroken = ({ kind, text: quoted }) => kind === "quoted" && !/^(["`])[^\n]*\1$/.test(quoted);
    const isUnclosed = touched.kind === "quoted" && [touched, ...following].some(isBroken);
    start = touched.start;
    end = isUnclosed ? cursor : touched.end;
    prefix = nameOf({ kind: touched.kind, text: text.slice(start, cursor) });
    if (isUnclosed) following = tokenize(text.slice(cursor));
  }
  const earlier = all.filter((token) => token.end <= start && isCode(token));
  const before = earlier.slice(earlier.findLastIndex((token) => token.text === ";") + 1);
  const semicolon = following.findIndex((token) => token.text === ";");
  const after = (semicolon < 0 ? following : following.slice(0, semicolon)).filter(isCode);
  const qualifier = [];
  while (before.at(-1)?.text === "." && isName(before.at(-2))) qualifier.unshift(nameOf(before.splice(-2)[0]));
  const gap = { kind: "symbol", text: "?" };
  const wantsTable = tablePositions(before).at(-1);
  return { start, end, prefix, qualifier, wantsTable, tokens: [...before, gap, ...after] };
}

/** The known tables that the statement names, each with its alias. */
function sourcesOf(tokens) {
  const sources = [];
  tablePositions(tokens).forEach((isTable, first) => {
    if (!isTable || !isName(tokens[first])) return;
    const path = [nameOf(tokens[first])];
    let next = first + 1;
    for (; tokens[next]?.text === "." && isName(tokens[next + 1]); next += 2) path.push(nameOf(tokens[next + 1]));
    if (wordOf(tokens[next]) === "AS") next++;
    const hasAlias = isName(tokens[next]) && !KEYWORDS.has(wordOf(tokens[next]));
    const matching = knownTables().filter((table) => endsWith(pathOf(table), path));
    const table = matching.find((candidate) => shortPath(candidate).length <= path.length) ?? matching[0];
    if (table) sources.push({ table, alias: hasAlias ? nameOf(tokens[next]) : table.name });
  });
  return sources.slice(0, MOST_OPENED_TABLES);
}

const named = (name, kind, detail) => ({ label: name, text: quoteName(name), kind, detail });

/** What the statement itself names: `WITH name AS (` if it wants a table, and else `AS name`. */
function ownNames({ tokens, wantsTable }) {
  const isDefined = (index) => wordOf(tokens[index + 1]) === "AS" && tokens[index + 2]?.text === "(";
  const isAlias = (index) => wordOf(tokens[index - 1]) === "AS" && !TYPES.has(wordOf(tokens[index]));
  const names = tokens.filter((token, index) => isName(token) && (wantsTable ? isDefined(index) : isAlias(index)));
  const own = names.filter((token) => !KEYWORDS.has(wordOf(token)));
  return own.map((token) => ({ label: nameOf(token), text: token.text, kind: "alias" }));
}

function tableSuggestions(qualifier) {
  if (!qualifier.length) {
    const suggestion = (table) => ({ label: shortPath(table).join("."), text: shortName(table), kind: "table" });
    const tables = knownTables().filter(({ schema }) => schema !== "information_schema");
    return [...tables.map(suggestion), named("information_schema", "schema")];
  }
  return knownTables().flatMap(({ catalog, schema, name }) => {
    if (endsWith([catalog, schema], qualifier)) return [named(name, "table")];
    return endsWith([catalog], qualifier) ? [named(schema, "schema")] : [];
  });
}

async function columnSuggestions(sources) {
  const answers = await Promise.all(sources.map(({ table }) => columnsOf(table).catch(() => [])));
  return answers.flat().map(({ name, type }) => named(name, "column", type));
}

function functionSuggestions(isBeforeBracket) {
  return knownFunctions().map(({ name, usage, description }) => {
    const help = [usage, description].filter(Boolean).join("\n");
    return { label: name, text: isBeforeBracket ? name : `${name}(`, kind: "function", help };
  });
}

/** They follow the case that is being typed. */
function keywordSuggestions(prefix) {
  const inCase = (word) => (/[a-z]/.test(prefix) ? word.toLowerCase() : word);
  return [...KEYWORDS, ...TYPES].map((word) => ({ label: inCase(word), text: inCase(word), kind: "keyword" }));
}

/** Names that start with the prefix come first, and then those with a part that does, as `o_totalprice` for `total`. */
function rank(candidates, prefix) {
  const wanted = prefix.toLowerCase();
  const startsWith = ({ label }) => label.toLowerCase().startsWith(wanted);
  const hasPart = ({ label, kind }) =>
    kind !== "keyword" && ["_", ".", " "].some((separator) => label.toLowerCase().includes(separator + wanted));
  const isOfData = ({ kind }) => kind !== "keyword" && kind !== "function";
  const partial = wanted.length > 1 ? candidates.filter(hasPart) : [];
  const ranked = [...candidates.filter(startsWith), ...partial.filter(isOfData), ...partial];
  const distinct = new Map(ranked.map((suggestion) => [suggestion.text, suggestion]));
  return [...distinct.values()].slice(0, MOST_SUGGESTIONS);
}

/**
 * The best is first.
 * @param {Context} context
 * @param {{isBeforeBracket: boolean, withColumns: boolean}} options columns may take long, while a table is opened
 * @returns {Promise<Suggestion[]>}
 */
export async function suggest(context, { isBeforeBracket, withColumns }) {
  const { prefix, qualifier, wantsTable, tokens } = context;
  if (wantsTable) return rank([...(qualifier.length ? [] : ownNames(context)), ...tableSuggestions(qualifier)], prefix);
  const sources = sourcesOf(tokens);
  const meant = qualifier.length ? sources.filter(({ alias }) => isSame(alias, qualifier.at(-1))) : sources;
  const columns = withColumns ? await columnSuggestions(meant) : [];
  if (qualifier.length) return rank(meant.length ? columns : tableSuggestions(qualifier), prefix);
  const aliases = [...sources.map(({ alias }) => named(alias, "table")), ...ownNames(context)];
  return rank([...columns, ...aliases, ...keywordSuggestions(prefix), ...functionSuggestions(isBeforeBracket)], prefix);
}
