// Turns a result's rows into the series of a chart, and guesses which columns to draw. It never adds rows up: each
// point or bar is one value of the result.

/**
 * @typedef {import("./result.js").Result} Result
 * @typedef {{kind: "line" | "bar", x: number, split: number, values: number[]}} Choice columns by index; `split` is the
 *   one whose values name the series, or -1
 * @typedef {{label: string, x: number, y: number, text: string}} Point `x` is NaN for a label, and `y` for a gap
 * @typedef {{name: string, points: Point[]}} Series
 */

/** There are as many colours. */
export const MOST_SERIES = 8;
/** Beside a column this many times larger, another would look flat. */
const MOST_SCALE_RATIO = 20;

const labelOf = (cell) => (cell === null ? "NULL" : (cell.start ?? cell));
const numberOf = (cell) => (cell !== null && Number.isFinite(Number(cell)) ? Number(cell) : NaN);

/** The clock time that the text shows, read as UTC, so that the axis agrees with the table in any browser's zone. */
function timeOf(cell, zoneOffset) {
  if (typeof cell !== "string") return NaN;
  const text = cell.replace(" ", "T");
  if (!text.includes("T")) return Date.parse(`${text}T00:00Z`);
  return /(Z|[+-]\d\d:\d\d)$/.test(text) ? Date.parse(text) + zoneOffset : Date.parse(`${text}Z`);
}

/** One offset serves all rows, so that their order survives a change of the clocks. */
function zoneOffsetOf(cell) {
  const [, sign, hours, minutes] = /[T ].*([+-])(\d\d):(\d\d)$/.exec(cell ?? "") ?? [];
  return sign ? Number(`${sign}1`) * (Number(hours) * 60 + Number(minutes)) * 60_000 : 0;
}

/** @type {(result: Result, ...kinds: string[]) => number[]} */
export function columnsOfKind({ columns }, ...kinds) {
  return columns.flatMap(({ kind }, index) => (kinds.includes(kind) ? [index] : []));
}

/**
 * Null if the result has nothing to draw.
 * @type {(result: Result) => Choice | null}
 */
export function guessChoice(result) {
  const { rows } = result.preview;
  const labels = columnsOfKind(result, "text", "boolean");
  const numbers = columnsOfKind(result, "number");
  const x = columnsOfKind(result, "time")[0] ?? labels[0] ?? numbers[0];
  const candidates = numbers.filter((index) => index !== x);
  if (!candidates.length || !rows.length) return null;
  const distinct = (index) => new Set(rows.map((row) => row[index])).size;
  const namesSeries = (index) => index !== x && distinct(index) > 1 && distinct(index) <= MOST_SERIES;
  const split = distinct(x) < rows.length ? (labels.find(namesSeries) ?? -1) : -1;
  const largest = (index) => rows.reduce((most, row) => Math.max(most, Math.abs(numberOf(row[index])) || 0), 0);
  const scale = largest(candidates[0]);
  const isComparable = (index) => Math.max(largest(index), scale) <= MOST_SCALE_RATIO * Math.min(largest(index), scale);
  const values = candidates.slice(0, split < 0 ? MOST_SERIES / 2 : 1).filter(isComparable);
  return { kind: labels.includes(x) ? "bar" : "line", x, split, values };
}

/** @type {(result: Result, choice: Choice) => Series[]} */
export function seriesOf({ columns, preview: { rows } }, { x, split, values }) {
  const zoneOffset = zoneOffsetOf(rows.find((row) => row[x] !== null)?.[x]);
  const positionOf = (cell) => (columns[x].kind === "time" ? timeOf(cell, zoneOffset) : numberOf(cell));
  const all = new Map();
  for (const row of rows) {
    for (const value of values) {
      const key = JSON.stringify([value, row[split]]);
      if (!all.has(key)) {
        const group = split < 0 ? [] : [labelOf(row[split])];
        const name = split < 0 || values.length > 1 ? [...group, columns[value].name] : group;
        all.set(key, { name: name.join(" · "), points: [] });
      }
      const position = { x: positionOf(row[x]), y: numberOf(row[value]) };
      all.get(key).points.push({ ...position, label: labelOf(row[x]), text: labelOf(row[value]) });
    }
  }
  return [...all.values()];
}
