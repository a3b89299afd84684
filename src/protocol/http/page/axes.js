// Chooses the round numbers and dates that label a chart's axes.

/** @typedef {{least: number, most: number, ticks: {value: number, label: string}[]}} Axis */

const SECOND = 1000;
const MINUTE = 60 * SECOND;
const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;
const MONTH = 30.4 * DAY;
const times = (unit, factors) => factors.map((factor) => factor * unit);
const CLOCK_STEPS = [
  ...times(1, [1, 5, 20, 100, 500]),
  ...times(SECOND, [1, 5, 15, 30]),
  ...times(MINUTE, [1, 5, 15, 30]),
  ...times(HOUR, [1, 3, 6, 12]),
  ...times(DAY, [1, 2, 7, 14]),
];

/** The smallest of 1, 2, 5, 10, 20 and so on, or their tenths, that is at least `size`. */
function roundStep(size) {
  const power = 10 ** Math.floor(Math.log10(size));
  return times(power, [1, 2, 5, 10]).find((step) => step >= size);
}

/** Counts the steps, since adding one to a far larger number may change nothing. */
function multiples(step, least, most) {
  const first = Math.ceil(least / step - 1e-9);
  const length = Math.min(Math.floor(most / step + 1e-9) - first + 1, 50);
  return Array.from({ length }, (_, index) => (first + index) * step + 0);
}

function numberFormat(step, largest) {
  if (largest >= 1e15 || largest < 1e-4) return { notation: "scientific", maximumSignificantDigits: 6 };
  if (step >= 1000 && largest >= 10_000) return { notation: "compact", maximumSignificantDigits: 12 };
  return { maximumSignificantDigits: 15, useGrouping: largest >= 10_000 };
}

/**
 * The axis ends at round numbers around the values.
 * @type {(least: number, most: number, tickCount: number) => Axis}
 */
export function numberAxis(least, most, tickCount) {
  const largest = Math.max(Math.abs(least), Math.abs(most)) || 1;
  const isFlat = most - least <= largest * 1e-12;
  const step = roundStep(isFlat ? largest / 4 : most / tickCount - least / tickCount) || largest;
  const start = Math.max(Math.floor(least / step) * step, -Number.MAX_VALUE);
  const end = Math.min(Math.max(Math.ceil(most / step) * step, start + step), Number.MAX_VALUE);
  const { format } = new Intl.NumberFormat("en", numberFormat(step, largest));
  const ticks = multiples(step, start, end).map((value) => ({ value, label: value ? format(value) : "0" }));
  return { least: start, most: end, ticks };
}

function monthTicks(least, most, months) {
  const step = [1, 2, 3, 6].find((candidate) => candidate >= months) ?? 12 * roundStep(Math.max(months / 12, 1));
  const monthOf = (time) => 12 * new Date(time).getUTCFullYear() + new Date(time).getUTCMonth();
  return multiples(step, monthOf(least - 1) + 1, monthOf(most)).map((month) => {
    const year = Math.floor(month / 12);
    const label = step < 12 ? `${year}-${String(month - 12 * year + 1).padStart(2, "0")}` : String(year);
    return { value: new Date(0).setUTCFullYear(year, month - 12 * year), label };
  });
}

function clockLabel(time, step) {
  const [date, clock] = new Date(time).toISOString().split("T");
  if (time % DAY === 0) return date;
  if (step < SECOND) return clock.slice(3, 12);
  return clock.slice(0, step < MINUTE ? 8 : 5);
}

/**
 * Takes milliseconds since 1970, and labels them in UTC.
 * @type {(least: number, most: number, tickCount: number) => Axis}
 */
export function timeAxis(least, most, tickCount) {
  if (least === most) return timeAxis(least - DAY, most + DAY, tickCount);
  const wanted = (most - least) / tickCount;
  const step = CLOCK_STEPS.find((candidate) => candidate >= wanted);
  if (!step) return { least, most, ticks: monthTicks(least, most, wanted / MONTH) };
  const ticks = multiples(step, least, most).map((value) => ({ value, label: clockLabel(value, step) }));
  return { least, most, ticks };
}

/**
 * The function that gives a value's position, where the axis runs from `start` to `end`.
 * @type {(axis: Axis, start: number, end: number) => (value: number) => number}
 */
export function scaleOf({ least, most }, start, end) {
  // Halves, since the difference of two doubles may not be one.
  return (value) => start + ((value / 2 - least / 2) / (most / 2 - least / 2)) * (end - start);
}
