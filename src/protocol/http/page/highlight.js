// Draws the coloured copy of the SQL that lies under the editor's transparent textarea, one element for each line.

import { element } from "./dom.js";
import { KEYWORDS, TYPES, tokenize } from "./lexer.js";

/** A longer text has no colours, since its elements would make typing slow. */
const MOST_COLOURED = 100_000;

/** @typedef {{start: number, end: number}} Span */

function colourOf(token, previous, next) {
  if (token.kind !== "word") return ["comment", "string", "number", "quoted"].includes(token.kind) ? token.kind : "";
  if (previous?.text === ".") return "";
  const word = token.text.toUpperCase();
  if (KEYWORDS.has(word)) return "keyword";
  if (TYPES.has(word)) return "type";
  return next?.text === "(" ? "function" : "";
}

function colouredSpans(text) {
  if (text.length > MOST_COLOURED) return [{ start: 0, end: text.length, colour: "" }];
  const span = (token, index, all) => ({ ...token, colour: colourOf(token, all[index - 1], all[index + 1]) });
  return tokenize(text).map(span);
}

/** Each line as its pieces, and each piece as its classes and its text. */
function linesOf(text, error) {
  const lines = [[]];
  const add = (classes, start, end) => {
    if (start >= end) return;
    text.slice(start, end).split("\n").forEach((part, index) => {
      if (index > 0) lines.push([]);
      const last = lines.at(-1).at(-1);
      if (last?.[0] === classes) last[1] += part;
      else if (part) lines.at(-1).push([classes, part]);
    });
  };
  for (const { start, end, colour } of colouredSpans(text)) {
    const classes = colour && `.sql-${colour}`;
    if (error && error.start < end && start < error.end) {
      add(classes, start, error.start);
      add(`${classes}.sql-error`, Math.max(start, error.start), Math.min(end, error.end));
      add(classes, error.end, end);
    } else {
      add(classes, start, end);
    }
  }
  return lines;
}

function lineElement(pieces) {
  const line = element("div.line");
  for (const [classes, text] of pieces) line.append(classes ? element(`span${classes}`, text) : text);
  return line;
}

export class Highlighter {
  #copy;
  #text = "";
  /** What each line's element was made from. */
  #drawn = [];

  /** @param {HTMLElement} copy */
  constructor(copy) {
    this.#copy = copy;
  }

  /**
   * Replaces only the lines that changed.
   * @type {(text: string, error: Span | null) => void}
   */
  draw(text, error) {
    const lines = linesOf(text, error);
    const wanted = lines.map((pieces) => JSON.stringify(pieces));
    const drawn = this.#drawn;
    const shorter = Math.min(wanted.length, drawn.length);
    let head = 0;
    while (head < shorter && wanted[head] === drawn[head]) head++;
    let tail = 0;
    while (head + tail < shorter && wanted.at(-1 - tail) === drawn.at(-1 - tail)) tail++;
    const fresh = document.createDocumentFragment();
    for (const pieces of lines.slice(head, lines.length - tail)) fresh.append(lineElement(pieces));
    for (const stale of [...this.#copy.children].slice(head, drawn.length - tail)) stale.remove();
    this.#copy.insertBefore(fresh, this.#copy.children[head] ?? null);
    this.#copy.parentElement.style.setProperty("--digits", Math.max(2, String(lines.length).length));
    this.#text = text;
    this.#drawn = wanted;
  }

  #lineIndex(offset) {
    return this.#text.slice(0, offset).split("\n").length - 1;
  }

  /**
   * Marks the lines of a span in the margin.
   * @type {(span: Span | null) => void}
   */
  markLines(span) {
    const first = span ? this.#lineIndex(span.start) : -1;
    const last = span ? this.#lineIndex(span.end) : -1;
    const lines = [...this.#copy.children];
    lines.forEach((line, index) => line.classList.toggle("current", first <= index && index <= last));
  }

  /**
   * Where the text's `offset` is in the window. A textarea cannot tell, but its copy can.
   * @type {(offset: number) => DOMRect}
   */
  rectangleAt(offset) {
    const line = this.#copy.children[this.#lineIndex(offset)];
    let rest = offset - (this.#text.slice(0, offset).lastIndexOf("\n") + 1);
    const walker = document.createTreeWalker(line, NodeFilter.SHOW_TEXT);
    for (let node = walker.nextNode(); node; node = walker.nextNode()) {
      if (rest <= node.length) {
        const range = new Range();
        range.setStart(node, rest);
        range.collapse(true);
        return range.getClientRects()[0] ?? line.getBoundingClientRect();
      }
      rest -= node.length;
    }
    return line.getBoundingClientRect();
  }
}
