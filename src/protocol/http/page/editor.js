// The SQL editor. It is a real textarea, so undo, input methods, screen readers and phones work as they do anywhere.

import { byId } from "./dom.js";
import { Highlighter } from "./highlight.js";
import { splitStatements, statementAt, tokenize } from "./lexer.js";

/** @typedef {import("./lexer.js").Statement} Statement */

/** @type {HTMLTextAreaElement} */
export const textarea = byId("sql");
const scroller = byId("editor");
const highlighter = new Highlighter(byId("highlighted"));

let errorSpan = null;

function draw() {
  highlighter.draw(textarea.value, errorSpan);
  markCurrentStatement();
}

/** Shows what Run would run, where there is a choice. */
function markCurrentStatement() {
  const { value, selectionStart, selectionEnd } = textarea;
  const statements = splitStatements(value);
  const hasChoice = statements.length > 1 && selectionStart === selectionEnd;
  highlighter.markLines(hasChoice ? statementAt(statements, selectionStart, value) : null);
}

function reveal(offset) {
  const margin = 8;
  const caret = highlighter.rectangleAt(offset);
  const frame = scroller.getBoundingClientRect();
  scroller.scrollTop += Math.max(0, caret.bottom + margin - frame.bottom) - Math.max(0, frame.top + margin - caret.top);
}

function revealCursor() {
  reveal(textarea.selectionDirection === "backward" ? textarea.selectionStart : textarea.selectionEnd);
}

/** @type {(offset: number) => DOMRect} */
export const rectangleAt = (offset) => highlighter.rectangleAt(offset);

/**
 * Sets the text that the editor starts with. This cannot be undone; `replace` can.
 * @type {(text: string) => void}
 */
export function load(text) {
  textarea.value = text;
  errorSpan = null;
  draw();
}

/**
 * Changes the text as typing would, so that Ctrl+Z takes it back.
 * @type {(start: number, end: number, text: string) => void}
 */
export function replace(start, end, text) {
  textarea.focus();
  textarea.setSelectionRange(start, end);
  // It is deprecated, but nothing else joins the browser's undo history.
  if (document.execCommand("insertText", false, text)) return;
  textarea.setRangeText(text, start, end, "end");
  textarea.dispatchEvent(new Event("input"));
}

/**
 * Puts a name at the cursor, apart from a word before it.
 * @type {(name: string) => void}
 */
export function insertName(name) {
  const { value, selectionStart, selectionEnd } = textarea;
  const needsBlank = /[^\s(.]/.test(value[selectionStart - 1] ?? "");
  replace(selectionStart, selectionEnd, needsBlank ? ` ${name}` : name);
}

/**
 * Adds SQL below the text, as a statement of its own.
 * @type {(sql: string) => void}
 */
export function appendStatement(sql) {
  const { value } = textarea;
  const last = splitStatements(value).at(-1);
  const tokens = tokenize(value);
  const isOpen = last && !tokens.some((token) => token.start >= last.end && token.text === ";");
  const endsInComment = tokens.findLast((token) => token.kind !== "blank")?.kind === "comment";
  const semicolon = endsInComment ? "\n;" : ";";
  const kept = value.trimEnd();
  replace(kept.length, value.length, (isOpen ? semicolon : "") + (kept ? "\n\n" : "") + sql);
}

/** @type {() => Statement[]} */
export const allStatements = () => splitStatements(textarea.value);

/**
 * The statements of the selection, or else the one under the cursor.
 * @type {() => Statement[]}
 */
export function chosenStatements() {
  const { value, selectionStart, selectionEnd } = textarea;
  const selected = value.slice(selectionStart, selectionEnd);
  if (selected.trim()) {
    const shift = ({ sql, start, end }) => ({ sql, start: start + selectionStart, end: end + selectionStart });
    return splitStatements(selected).map(shift);
  }
  const current = statementAt(allStatements(), selectionStart, value);
  return current ? [current] : [];
}

/** The server counts lines and columns from 1, and columns in code points. */
function offsetOf(sql, line, column) {
  const lines = sql.split("\n");
  if (line < 1 || line > lines.length) return null;
  const lineStart = lines.slice(0, line - 1).reduce((sum, text) => sum + text.length + 1, 0);
  return lineStart + [...lines[line - 1]].slice(0, Math.max(column - 1, 0)).join("").length;
}

function describePosition(offset) {
  const lines = textarea.value.slice(0, offset).split("\n");
  return `Line: ${lines.length}, Column: ${[...lines.at(-1)].length + 1}`;
}

/**
 * Underlines the token that an error points at, unless the statement was edited while it ran.
 * @param {Statement} statement
 * @param {string} message
 * @returns {{message: string, isMarked: boolean}} the message, with its position as the editor's margin counts it
 */
export function markError({ sql, start, end }, message) {
  const position = [...message.matchAll(/Line: (\d+), Column: (\d+)/g)].at(-1);
  const offset = position ? offsetOf(sql, Number(position[1]), Number(position[2])) : null;
  if (offset === null || textarea.value.slice(start, end) !== sql) return { message, isMarked: false };
  const tokens = tokenize(sql).filter(({ kind }) => kind !== "blank");
  const token = tokens.find((candidate) => candidate.end > offset) ?? tokens.at(-1);
  errorSpan = { start: start + token.start, end: start + token.end };
  draw();
  reveal(errorSpan.start);
  const before = message.slice(0, position.index);
  const after = message.slice(position.index + position[0].length);
  return { message: before + describePosition(start + offset) + after, isMarked: true };
}

/** @type {() => void} */
export function clearError() {
  errorSpan = null;
  draw();
}

/** @type {() => void} */
export function goToError() {
  textarea.focus();
  if (!errorSpan) return;
  textarea.setSelectionRange(errorSpan.start, errorSpan.start);
  reveal(errorSpan.start);
}

const startOfLine = (offset) => textarea.value.slice(0, offset).lastIndexOf("\n") + 1;

function breakLineWithIndent(event) {
  const { value, selectionStart, selectionEnd } = textarea;
  const [indent] = value.slice(startOfLine(selectionStart), selectionStart).match(/^[ \t]*/);
  if (!indent) return;
  event.preventDefault();
  replace(selectionStart, selectionEnd, `\n${indent}`);
}

function toggleComment() {
  const { value, selectionStart, selectionEnd } = textarea;
  const start = startOfLine(selectionStart);
  const lineBreak = value.indexOf("\n", Math.max(selectionStart, selectionEnd - 1));
  const end = lineBreak < 0 ? value.length : lineBreak;
  const lines = value.slice(start, end).split("\n");
  const isCommented = lines.every((line) => /^\s*(--|$)/.test(line));
  const toggle = (line) => (isCommented ? line.replace(/-- ?/, "") : line.replace(/\S/, "-- $&"));
  const text = lines.map(toggle).join("\n");
  replace(start, end, text);
  if (selectionStart < selectionEnd) textarea.setSelectionRange(start, start + text.length);
}

textarea.addEventListener("input", () => {
  clearError();
  revealCursor();
});

// The textarea is as high as its copy, and only the frame around both may scroll.
textarea.addEventListener("scroll", () => textarea.scrollTo(0, 0));
document.addEventListener("selectionchange", () => document.activeElement === textarea && markCurrentStatement());

// This listens above the textarea, so that the list of completions sees a key first.
scroller.addEventListener("keydown", (event) => {
  if (event.defaultPrevented || event.isComposing) return;
  const isCommand = event.ctrlKey || event.metaKey;
  // Firefox does not follow the cursor for every key.
  if (/^(Arrow|Page|Home|End)/.test(event.key)) requestAnimationFrame(revealCursor);
  if (event.key === "Enter" && !isCommand) breakLineWithIndent(event);
  if (event.key === "/" && isCommand) {
    event.preventDefault();
    toggleComment();
  }
});
