// Splits SQL into tokens and statements. It reads quotes and comments as the server does, and accepts any text.

/**
 * @typedef {"blank" | "comment" | "string" | "quoted" | "number" | "word" | "symbol"} TokenKind
 * @typedef {{kind: TokenKind, text: string, start: number, end: number}} Token
 * @typedef {{sql: string, start: number, end: number}} Statement with its leading comments, without its semicolon
 */

const words = (text) => new Set(text.trim().split(/\s+/));

/** @type {Set<string>} */
export const KEYWORDS = words(`
  ALL ALTER ANALYZE AND ANTI ANY AS ASC ASOF BEGIN BETWEEN BY CASE CAST COLUMN COLUMNS COMMIT COPY CREATE CROSS CUBE
  CURRENT DEFAULT DELETE DESC DESCRIBE DISTINCT DROP ELSE END ESCAPE EXCEPT EXCLUDE EXISTS EXPLAIN EXTERNAL FALSE FETCH
  FILTER FIRST FOLLOWING FOR FROM FULL GROUP GROUPING HAVING IF ILIKE IN INNER INSERT INTERSECT INTERVAL INTO IS JOIN
  KILL LAST LATERAL LEFT LIKE LIMIT LOCATION MATCHED MERGE NATURAL NOT NULL NULLS OFFSET ON OPTIMIZE OPTIONS OR ORDER
  OUTER OVER PARTITION PARTITIONED PIVOT PRECEDING QUALIFY RANGE RECURSIVE REFRESH RENAME REPLACE RESET RIGHT ROLLBACK
  ROLLUP ROW ROWS SCHEMA SELECT SEMI SET SETS SHOW SIMILAR STORED SUMMARIZE TABLE TABLES TEMP TEMPORARY THEN TO TRUE
  TRUNCATE TRY_CAST UNBOUNDED UNION UNPIVOT UPDATE USE USING VACUUM VALUES VIEW VIEWS WHEN WHERE WINDOW WITH WITHIN`);

/** @type {Set<string>} */
export const TYPES = words(`
  BIGINT BOOLEAN BYTEA CHAR DATE DECIMAL DOUBLE FLOAT INT INTEGER NUMERIC REAL SMALLINT STRUCT TEXT TIME TIMESTAMP
  TIMESTAMPTZ TINYINT UNSIGNED VARCHAR`);

// An unclosed quote or comment reaches to the end of the text.
const PATTERNS = [
  ["blank", /\s+/y],
  ["comment", /--[^\n]*/y],
  ["string", /e'[^'\\]*(?:(?:\\[^]?|'')[^'\\]*)*'?/iy],
  ["string", /'[^']*(?:''[^']*)*'?/y],
  ["string", /\$([a-z_]\w*|)\$[^]*?(?:\$\1\$|$)/iy],
  ["quoted", /"[^"]*(?:""[^"]*)*"?|`[^`]*(?:``[^`]*)*`?/y],
  ["number", /(?:\d[\d_]*\.?\d*|\.\d+)(?:e[+-]?\d+)?/iy],
  ["word", /[\p{L}_][\p{L}\p{M}\p{N}_$]*/uy],
  ["symbol", /[^]/uy],
];

/** Block comments nest, which no regular expression can follow. */
function endOfBlockComment(text, start) {
  const delimiter = /\/\*|\*\//g;
  delimiter.lastIndex = start;
  let depth = 0;
  for (let found = delimiter.exec(text); found; found = delimiter.exec(text)) {
    depth += found[0] === "/*" ? 1 : -1;
    if (depth === 0) return delimiter.lastIndex;
  }
  return text.length;
}

function tokenAt(text, start) {
  const upTo = (kind, end) => ({ kind, text: text.slice(start, end), start, end });
  if (text.startsWith("/*", start)) return upTo("comment", endOfBlockComment(text, start));
  for (const [kind, pattern] of PATTERNS) {
    pattern.lastIndex = start;
    if (pattern.test(text)) return upTo(kind, pattern.lastIndex);
  }
}

/** One keystroke asks for the same text's tokens several times. */
let latest = { text: "", tokens: [] };

/** @type {(text: string) => readonly Token[]} */
export function tokenize(text) {
  if (text === latest.text) return latest.tokens;
  const tokens = [];
  for (let start = 0; start < text.length; start = tokens.at(-1).end) tokens.push(tokenAt(text, start));
  latest = { text, tokens };
  return tokens;
}

/** @type {(token: Token) => boolean} */
export const isCode = (token) => token.kind !== "blank" && token.kind !== "comment";

/**
 * Leaves out what has only blanks and comments.
 * @type {(text: string) => Statement[]}
 */
export function splitStatements(text) {
  const statements = [];
  let start = null;
  let end = null;
  // A comment on the line of a semicolon is about the statement before it.
  let isOnSemicolonLine = false;
  const finish = () => {
    if (end !== null) statements.push({ sql: text.slice(start, end), start, end });
    start = null;
    end = null;
  };
  for (const token of tokenize(text)) {
    if (token.text === ";") {
      finish();
      isOnSemicolonLine = true;
    } else if (isCode(token)) {
      start ??= token.start;
      end = token.end;
    } else if (token.kind === "comment" && !isOnSemicolonLine) {
      start ??= token.start;
    } else if (token.text.includes("\n")) {
      isOnSemicolonLine = false;
    }
  }
  finish();
  return statements;
}

/**
 * Between two statements, the cursor belongs to the one before.
 * @type {(statements: Statement[], cursor: number, text: string) => Statement | undefined}
 */
export function statementAt(statements, cursor, text) {
  const position = text[cursor - 1] === ";" ? cursor - 1 : cursor;
  return statements.findLast(({ start }) => start <= position) ?? statements[0];
}

/**
 * A name as SQL needs it written: in quotes unless it is plain.
 * @type {(name: string) => string}
 */
export function quoteName(name) {
  const isPlain = /^[a-z_][a-z0-9_]*$/.test(name) && !KEYWORDS.has(name.toUpperCase());
  return isPlain ? name : `"${name.replaceAll('"', '""')}"`;
}

/**
 * The name that a word or a quoted name stands for, also while its closing quote is missing.
 * @type {(token: Token) => string}
 */
export function nameOf({ kind, text }) {
  if (kind !== "quoted") return text;
  const quote = text[0];
  const inside = text.length > 1 && text.endsWith(quote) ? text.slice(1, -1) : text.slice(1);
  return inside.replaceAll(quote + quote, quote);
}
