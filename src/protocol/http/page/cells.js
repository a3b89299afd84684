// How a value looks in a cell of the grid, and how much room a result's cells need.
//
// Whatever is not the value's own text is a mark, in a style of its own. So NULL differs from the text NULL, and an
// empty text, blanks at the ends, line breaks and invisible characters can all be seen.

import { clamp, element } from "./dom.js";
import { abridge } from "./format.js";

/** @typedef {import("./result.js").Cell} Cell */

const SHOWN_PER_LINE = 400;
const WIDEST_TEXT = 44;
/** A result of so few rows, such as EXPLAIN's, shows its values' lines below each other. */
const FEW_ROWS = 3;
const MOST_LINES = 80;
/** Blanks at either end, and characters that take no room or pass for a blank. Emoji need the joiner, U+200D. */
const INVISIBLE = /(^ +| +$|(?![ \u200d])[\p{Cc}\p{Cf}\p{Z}])/u;
const SYMBOLS = { "\n": "↵", "\r": "␍", "\t": "→" };

const mark = (text) => element("span.mark", text);

function symbolFor(invisible) {
  if (invisible[0] === " ") return "·".repeat(invisible.length);
  return SYMBOLS[invisible] ?? `U+${invisible.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}`;
}

/**
 * @param {Cell} cell
 * @param {number} lines how many the row has room for
 * @returns {(Node | string)[]}
 */
export function cellContent(cell, lines) {
  if (cell === null) return [element("span.null", "NULL")];
  if (cell === "") return [mark("empty")];
  const whole = cell.start ?? cell;
  const length = SHOWN_PER_LINE * lines;
  const isCut = whole !== cell || whole.length > length;
  const content = [];
  let line = 1;
  // The pattern's group puts what it matched at the odd positions.
  abridge(whole, length).split(INVISIBLE).forEach((part, index) => {
    if (index % 2 === 0) content.push(part);
    else content.push(mark(symbolFor(part)));
    if (part === "\n" && line++ < lines) content.push("\n");
  });
  if (isCut && whole.length <= length) content.push("…");
  return content;
}

/**
 * How many lines each row gets.
 * @type {(rows: Cell[][]) => number}
 */
export function linesPerRow(rows) {
  if (rows.length > FEW_ROWS) return 1;
  const linesOf = (cell) => (typeof cell === "string" ? cell.split("\n", MOST_LINES).length : 1);
  return rows.flat().reduce((most, cell) => Math.max(most, linesOf(cell)), 1);
}

function lengthOf(cell, lines) {
  if (!cell) return "empty".length;
  const text = (cell.start ?? cell).slice(0, SHOWN_PER_LINE * lines);
  if (/^[ -~]*$/.test(text)) return text.length;
  // The scripts of East Asia and emoji are twice as wide, and most marks are wider than what they stand for.
  const widened = text.replace(/[\u2e80-\ud7ff\uff00-\uff60]/g, "  ").replace(/(?![\t\n ])[\p{C}\p{Z}]/gu, "U+0000");
  return lines > 1 ? Math.max(...widened.split("\n", lines).map((line) => line.length + 1)) : widened.length;
}

/**
 * Each column's width, in characters. A number or a time is never cut. Long texts share what room is left.
 * @type {(columns: import("./catalog.js").Column[], rows: Cell[][], lines: number, room: number) => number[]}
 */
export function columnWidths(columns, rows, lines, room) {
  const wanted = columns.map(({ name, type }, index) => {
    const heading = Math.max(lengthOf(name, 1), Math.min(type.length * 0.9, WIDEST_TEXT));
    return rows.reduce((most, row) => Math.max(most, lengthOf(row[index], lines)), Math.ceil(heading));
  });
  const isFlexible = (index) => lines === 1 && columns[index].kind !== "number" && wanted[index] > WIDEST_TEXT;
  const flexible = wanted.filter((_, index) => isFlexible(index)).length;
  const fixed = wanted.reduce((sum, width, index) => sum + (isFlexible(index) ? 0 : width), 0);
  const share = Math.floor((room - fixed) / flexible);
  return wanted.map((width, index) => (isFlexible(index) ? clamp(share, WIDEST_TEXT, width) : width));
}
