// Draws series as lines or as bars, in SVG.

import { numberAxis, scaleOf, timeAxis } from "./axes.js";
import { clamp, shape } from "./dom.js";
import { abridge } from "./format.js";

/**
 * @typedef {import("./series.js").Series} Series
 * @typedef {{label: string, position: number, texts: string[]}} Stop where the reader can ask for the values, which
 *   `texts` has by series
 * @typedef {{svg: SVGElement, marker: SVGElement, stops: Stop[], omitted: number}} Plot `marker` is moved to a stop
 */

const CHARACTER_WIDTH = 6.8;
const MOST_DOTS = 60;
const MOST_BANDS = 200;

function extent(numbers) {
  const widen = ([least, most], number) => [Math.min(least, number), Math.max(most, number)];
  return numbers.reduce(widen, [Infinity, -Infinity]);
}

const isDrawable = ({ y }) => !Number.isNaN(y);
const text = (x, y, anchor, content) => shape("text", { x, y, "text-anchor": anchor }, content);
const rule = (x1, y1, x2, y2, value) => shape("line", { x1, y1, x2, y2, class: value === 0 ? "zero" : "rule" });

/** A gap breaks the line. A point with no neighbour still shows, by the round end of a line of no length. */
function pathOf(points, toX, toY) {
  const step = (point, index) => {
    if (!isDrawable(point)) return "";
    const position = `${toX(point.x).toFixed(1)},${toY(point.y).toFixed(1)}`;
    return index > 0 && isDrawable(points[index - 1]) ? `L${position}` : `M${position}h0`;
  };
  return points.map(step).join("");
}

/**
 * Null if no point can be drawn.
 * @type {(series: Series[], size: {width: number, height: number}, isTime: boolean) => Plot | null}
 */
export function plotLines(series, { width, height }, isTime) {
  const lines = series.map(({ points }) => points.filter(({ x }) => !Number.isNaN(x)).sort((a, b) => a.x - b.x));
  const drawable = lines.flat().filter(isDrawable);
  if (!drawable.length) return null;
  const yAxis = numberAxis(...extent(drawable.map(({ y }) => y)), clamp(height / 50, 2, 8));
  const left = 14 + CHARACTER_WIDTH * Math.max(...yAxis.ticks.map(({ label }) => label.length));
  const right = width - 20;
  const bottom = height - 26;
  const axisOf = isTime ? timeAxis : numberAxis;
  const xAxis = axisOf(...extent(drawable.map(({ x }) => x)), Math.max(2, (right - left) / 85));
  const toX = scaleOf(xAxis, left, right);
  const toY = scaleOf(yAxis, bottom, 10);
  const svg = shape("svg", { width, height });
  for (const { value, label } of yAxis.ticks) {
    svg.append(rule(left, toY(value), right, toY(value), value), text(left - 8, toY(value) + 4, "end", label));
  }
  for (const { value, label } of xAxis.ticks) {
    const half = (label.length * CHARACTER_WIDTH) / 2;
    const middle = clamp(toX(value), half, width - half);
    svg.append(rule(toX(value), bottom, toX(value), bottom + 5), text(middle, bottom + 19, "middle", label));
  }
  const stops = new Map();
  lines.forEach((points, index) => {
    const group = shape("g", { class: `series-${index}` }, shape("path", { d: pathOf(points, toX, toY) }));
    for (const point of points.filter(isDrawable)) {
      if (points.length <= MOST_DOTS) group.append(shape("circle", { cx: toX(point.x), cy: toY(point.y), r: 2.5 }));
      if (!stops.has(point.x)) stops.set(point.x, { label: point.label, position: toX(point.x), texts: [] });
      stops.get(point.x).texts[index] = point.text;
    }
    svg.append(group);
  });
  const marker = svg.appendChild(shape("rect", { class: "marker", x: -1, y: 10, width: 2, height: bottom - 10 }));
  const omitted = series.flatMap(({ points }) => points).length - drawable.length;
  return { svg, marker, omitted, stops: [...stops.values()].sort((a, b) => a.position - b.position) };
}

/** A band holds each series' bar for one label. A label that repeats within a series gets another band. */
function bandsOf(series) {
  const bands = new Map();
  series.forEach(({ points }, index) => {
    const seen = new Map();
    for (const point of points) {
      seen.set(point.label, (seen.get(point.label) ?? 0) + 1);
      const key = `${seen.get(point.label)} ${point.label}`;
      if (!bands.has(key)) bands.set(key, { label: point.label, points: [] });
      bands.get(key).points[index] = point;
    }
  });
  return [...bands.values()];
}

/**
 * The bars lie flat, so that their labels can be read at any width. Null if no bar can be drawn.
 * @type {(series: Series[], size: {width: number, height: number}) => Plot | null}
 */
export function plotBars(series, { width, height: room }) {
  const bands = bandsOf(series).slice(0, MOST_BANDS);
  const drawable = bands.flatMap(({ points }) => points.filter(isDrawable));
  if (!drawable.length) return null;
  const top = 24;
  const longestLabel = Math.max(...bands.map(({ label }) => label.length));
  const labelLength = Math.floor(Math.min(longestLabel, width / 3 / CHARACTER_WIDTH));
  const left = 20 + CHARACTER_WIDTH * labelLength;
  const fittingHeight = Math.floor((room - top - 4) / bands.length);
  const bandHeight = clamp(fittingHeight, 12 + 8 * series.length, 16 + 22 * series.length);
  const barHeight = (bandHeight - 8) / series.length;
  const height = top + bands.length * bandHeight;
  // A bar's length means something only from zero.
  const axis = numberAxis(...extent([0, ...drawable.map(({ y }) => y)]), Math.max(2, (width - left) / 90));
  const toX = scaleOf(axis, left, width - 28);
  const marker = shape("rect", { class: "marker", x: 0, y: -bandHeight / 2, width, height: bandHeight });
  const svg = shape("svg", { width, height }, marker);
  for (const { value, label } of axis.ticks) {
    svg.append(rule(toX(value), top - 4, toX(value), height, value), text(toX(value), top - 10, "middle", label));
  }
  const stops = bands.map(({ label, points }, band) => {
    const position = top + (band + 0.5) * bandHeight;
    svg.append(text(left - 8, position + 4, "end", abridge(label, labelLength)));
    points.forEach((point, index) => {
      if (!isDrawable(point)) return;
      const x = Math.min(toX(0), toX(point.y));
      const y = top + band * bandHeight + 4 + index * barHeight;
      const size = { width: Math.abs(toX(point.y) - toX(0)), height: barHeight - 1 };
      svg.append(shape("rect", { class: `bar series-${index}`, x, y, rx: 2, ...size }));
    });
    return { label, position, texts: points.map((point) => point.text) };
  });
  return { svg, marker, stops, omitted: series.flatMap(({ points }) => points).length - drawable.length };
}
