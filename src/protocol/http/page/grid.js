// A result as a table whose cells can be selected. Only the rows and columns in view have elements, so a long or a wide
// result scrolls like a small one.

import { cellContent, columnWidths, linesPerRow } from "./cells.js";
import { clamp, element, withAttributes } from "./dom.js";

/** @typedef {{top: number, bottom: number, left: number, right: number}} Range of cells, with both ends */

// These are in pixels, and agree with result.css.
const HEADER_HEIGHT = 44;
const LINE_HEIGHT = 18;
const ROW_PADDING = 9;
const CELL_PADDING = 22;
/** They are drawn beyond the view, so that a fast scroll shows no gap. */
const SPARE_ROWS = 16;
const SPARE_WIDTH = 400;

function characterWidth(target) {
  const context = document.createElement("canvas").getContext("2d");
  const { fontSize, fontFamily } = getComputedStyle(target);
  context.font = `${fontSize} ${fontFamily}`;
  return context.measureText("0".repeat(100)).width / 100;
}

function heading({ name, type }) {
  const lines = [element("b", ...cellContent(name, 1)), element("small.quiet", type)];
  return lines.map((line) => withAttributes(line, { title: `${name}\n${type}` }));
}

export class Grid {
  /** The cell that the keys move. A selection reaches from the anchor to it. */
  cursor = { row: 0, column: 0 };
  hasSelection = false;
  #anchor = this.cursor;
  #frame;
  #actions;
  #header = withAttributes(element("div.grid-header"), { role: "row", "aria-rowindex": 1 });
  #body = withAttributes(element("div.grid-body"), { role: "rowgroup" });
  #columns = [];
  #rows = [];
  #lines = 1;
  #rowHeight = 0;
  /** Each column's left edge, and the last one's right edge. The first is the width of the rows' numbers. */
  #edges = [0];
  #drawnRows = new Map();
  #drawnColumns = { first: 0, last: -1 };

  /**
   * @param {HTMLElement} frame the element that scrolls
   * @param {{onOpen: () => void, onCopy: (range: Range, withNames: boolean) => void}} actions
   */
  constructor(frame, actions) {
    this.#frame = frame;
    this.#actions = actions;
    frame.append(this.#header, this.#body);
    frame.addEventListener("scroll", () => this.#draw());
    frame.addEventListener("keydown", (event) => this.#handleKey(event) && event.preventDefault());
    frame.addEventListener("mousedown", (event) => this.#press(event));
    frame.addEventListener("dblclick", ({ target }) => target.closest("[role=gridcell]") && actions.onOpen());
    new ResizeObserver(() => this.#draw()).observe(frame);
  }

  /** @type {(columns: import("./catalog.js").Column[], rows: import("./result.js").Cell[][]) => void} */
  show(columns, rows) {
    this.#columns = columns;
    this.#rows = rows;
    this.#lines = linesPerRow(rows);
    this.#rowHeight = this.#lines * LINE_HEIGHT + ROW_PADDING;
    const character = characterWidth(this.#frame);
    const pixels = (characters) => Math.ceil(characters * character) + CELL_PADDING;
    this.#edges = [pixels(String(rows.length).length)];
    const room = (this.#frame.clientWidth - this.#edges[0] - (columns.length + 1) * CELL_PADDING) / character;
    const widths = columnWidths(columns, rows, this.#lines, room);
    for (const width of widths) this.#edges.push(this.#edges.at(-1) + pixels(width));
    this.#frame.style.setProperty("--row-height", `${this.#rowHeight}px`);
    this.#frame.style.setProperty("--row-width", `${this.#edges.at(-1)}px`);
    this.#frame.style.setProperty("--number-width", `${this.#edges[0]}px`);
    this.#body.style.height = `${rows.length * this.#rowHeight}px`;
    withAttributes(this.#frame, { "aria-rowcount": rows.length + 1, "aria-colcount": columns.length + 1 });
    this.cursor = { row: 0, column: 0 };
    this.#anchor = this.cursor;
    this.hasSelection = false;
    this.#drawnColumns = {};
    this.#frame.scrollTo(0, 0);
    this.#draw();
  }

  /** @returns {Range} */
  get selection() {
    const [top, bottom] = [this.#anchor.row, this.cursor.row].sort((a, b) => a - b);
    const [left, right] = [this.#anchor.column, this.cursor.column].sort((a, b) => a - b);
    return { top, bottom, left, right };
  }

  /** @returns {Range} */
  get everything() {
    return { top: 0, bottom: this.#rows.length - 1, left: 0, right: this.#columns.length - 1 };
  }

  #columnAt(x) {
    return clamp(this.#edges.findLastIndex((edge) => edge <= x), 0, this.#columns.length - 1);
  }

  #draw() {
    const { scrollLeft, scrollTop, clientWidth, clientHeight } = this.#frame;
    const first = this.#columnAt(scrollLeft - SPARE_WIDTH);
    const last = this.#columns.length ? this.#columnAt(scrollLeft + clientWidth + SPARE_WIDTH) : -1;
    if (first !== this.#drawnColumns.first || last !== this.#drawnColumns.last) {
      this.#drawnColumns = { first, last };
      this.#drawnRows.clear();
      this.#body.replaceChildren();
      const corner = withAttributes(element("div.row-number"), { role: "presentation" });
      this.#header.replaceChildren(corner, ...this.#cells("columnheader", heading));
    }
    const top = Math.max(0, Math.floor(scrollTop / this.#rowHeight) - SPARE_ROWS);
    const lastInView = Math.ceil((scrollTop + clientHeight) / this.#rowHeight);
    const bottom = Math.min(this.#rows.length - 1, lastInView + SPARE_ROWS);
    for (const [index, row] of this.#drawnRows) {
      if (top <= index && index <= bottom) continue;
      row.remove();
      this.#drawnRows.delete(index);
    }
    // From the bottom up, so that the elements are in the order that a screen reader should read.
    for (let index = bottom; index >= top; index--) {
      if (this.#drawnRows.has(index)) continue;
      this.#drawnRows.set(index, this.#body.insertBefore(this.#row(index), this.#drawnRows.get(index + 1) ?? null));
    }
    this.#markSelection();
  }

  #cells(role, contentOf) {
    const { first, last } = this.#drawnColumns;
    return this.#columns.slice(first, last + 1).map((column, offset) => {
      const index = first + offset;
      const cell = element(column.kind === "number" ? "div.cell.number" : "div.cell", ...contentOf(column, index));
      cell.style.width = `${this.#edges[index + 1] - this.#edges[index]}px`;
      if (offset === 0) cell.style.marginLeft = `${this.#edges[first] - this.#edges[0]}px`;
      return withAttributes(cell, { role, "aria-colindex": index + 2 });
    });
  }

  #row(index) {
    const number = withAttributes(element("div.row-number", String(index + 1)), { role: "rowheader" });
    const cells = this.#cells("gridcell", (_, column) => cellContent(this.#rows[index][column], this.#lines));
    const row = withAttributes(element("div.grid-row", number, ...cells), { role: "row", "aria-rowindex": index + 2 });
    row.style.top = `${index * this.#rowHeight}px`;
    return row;
  }

  #markSelection() {
    const { top, bottom, left, right } = this.selection;
    this.#frame.removeAttribute("aria-activedescendant");
    for (const [row, { children }] of this.#drawnRows) {
      [...children].slice(1).forEach((cell, offset) => {
        const column = this.#drawnColumns.first + offset;
        const isSelected = this.hasSelection && top <= row && row <= bottom && left <= column && column <= right;
        const isCursor = row === this.cursor.row && column === this.cursor.column;
        if (cell.ariaSelected !== String(isSelected)) cell.ariaSelected = isSelected;
        cell.classList.toggle("cursor", isCursor);
        if (!isCursor) return;
        cell.id = `cell-${row}-${column}`;
        this.#frame.setAttribute("aria-activedescendant", cell.id);
      });
    }
  }

  #select(anchor, cursor) {
    const { bottom, right } = this.everything;
    const within = ({ row, column }) => ({ row: clamp(row, 0, bottom), column: clamp(column, 0, right) });
    this.#anchor = within(anchor);
    this.cursor = within(cursor);
    this.hasSelection = true;
    this.#markSelection();
  }

  #moveTo(cell, isExtending) {
    this.#select(isExtending ? this.#anchor : cell, cell);
    const frame = this.#frame;
    const { row, column } = this.cursor;
    const top = row * this.#rowHeight;
    const left = this.#edges[column] - this.#edges[0];
    const bottom = top + this.#rowHeight + HEADER_HEIGHT;
    frame.scrollTop = clamp(frame.scrollTop, Math.min(top, bottom - frame.clientHeight), top);
    frame.scrollLeft = clamp(frame.scrollLeft, Math.min(left, this.#edges[column + 1] - frame.clientWidth), left);
    this.#draw();
  }

  #cellAt({ clientX, clientY }) {
    const body = this.#body.getBoundingClientRect();
    return { row: Math.floor((clientY - body.top) / this.#rowHeight), column: this.#columnAt(clientX - body.left) };
  }

  /** A heading selects its column, a row's number its row, and the corner everything. */
  #press(event) {
    if (event.button !== 0 || !event.target.closest(".cell, .row-number")) return;
    const isHeading = this.#header.contains(event.target);
    const isRowNumber = event.target.matches(".row-number");
    const spanning = ({ row, column }, end) => ({ row: isHeading ? end : row, column: isRowNumber ? end : column });
    const cell = this.#cellAt(event);
    const anchor = spanning(event.shiftKey ? this.#anchor : cell, Infinity);
    this.#select(anchor, spanning(cell, 0));
    const drag = (move) => {
      const reached = spanning(this.#cellAt(move), 0);
      if (isHeading || isRowNumber) this.#select(anchor, reached);
      else if (reached.row !== this.cursor.row || reached.column !== this.cursor.column) this.#moveTo(reached, true);
    };
    addEventListener("mousemove", drag);
    addEventListener("mouseup", () => removeEventListener("mousemove", drag), { once: true });
  }

  /** Says whether the key was the grid's. */
  #handleKey({ key, code, ctrlKey, metaKey, shiftKey, altKey }) {
    const isCommand = ctrlKey || metaKey;
    const { row, column } = this.cursor;
    const step = isCommand ? Infinity : 1;
    const page = Math.max(1, Math.floor((this.#frame.clientHeight - HEADER_HEIGHT) / this.#rowHeight));
    const target = {
      ArrowUp: { row: row - step, column },
      ArrowDown: { row: row + step, column },
      ArrowLeft: { row, column: column - step },
      ArrowRight: { row, column: column + step },
      PageUp: { row: row - page, column },
      PageDown: { row: row + page, column },
      Home: { row: isCommand ? 0 : row, column: 0 },
      End: { row: isCommand ? Infinity : row, column: Infinity },
    }[key];
    // On a keyboard without Latin letters, the key's position stands for the letter.
    const letter = (/^[ -~]+$/.test(key) ? key : code.replace("Key", "")).toLowerCase();
    if (target && !altKey) this.#moveTo(target, shiftKey);
    else if (key === "Enter" && !isCommand) this.#actions.onOpen();
    else if (letter === "a" && isCommand) this.#select({ row: Infinity, column: Infinity }, { row: 0, column: 0 });
    else if (letter === "c" && isCommand) this.#actions.onCopy(this.selection, false);
    else return false;
    return true;
  }
}
