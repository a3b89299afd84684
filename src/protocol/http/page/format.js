// Writes counts, sizes and times for people to read.

/** @type {(number: number) => string} */
export const count = (number) => number.toLocaleString("en");

/** @type {(number: number, noun: string) => string} */
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/**
 * Rounds down, so that it never claims more than is done.
 * @type {(fraction: number) => string}
 */
export const percent = (fraction) => `${Math.floor(100 * fraction)}%`;

/** @type {(number: number) => string} */
export function bytes(number) {
  const step = Math.min(4, Math.floor(Math.log2(Math.max(number, 1)) / 10));
  const scaled = number / 1024 ** step;
  return `${scaled.toFixed(step && scaled < 10 ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][step]}`;
}

/** @type {(milliseconds: number) => string} */
export function duration(milliseconds) {
  if (milliseconds < 1000) return `${milliseconds.toFixed(milliseconds < 10 ? 1 : 0)} ms`;
  const seconds = milliseconds / 1000;
  return seconds < 120 ? `${seconds.toFixed(1)} s` : `${Math.floor(seconds / 60)} min ${Math.floor(seconds % 60)} s`;
}

/**
 * The local date and time, in ISO's order, which is also Sweden's.
 * @type {(millisecondsSince1970: number) => string}
 */
export const moment = (millisecondsSince1970) => new Date(millisecondsSince1970).toLocaleString("sv");

/**
 * The start of a text, with a mark where it was cut. No character is cut in half.
 * @type {(text: string, length: number) => string}
 */
export function abridge(text, length) {
  return text.length <= length ? text : `${text.slice(0, length).replace(/[\ud800-\udbff]$/, "")}…`;
}

/** @type {(sql: string) => string} */
export const oneLine = (sql) => abridge(sql, 400).replace(/\s+/g, " ");
