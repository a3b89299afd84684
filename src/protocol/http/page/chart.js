// A result's chart: the choice of its columns, its legend, and the values under the pointer or the arrow keys.

import { byId, clamp, element, setText, withAttributes } from "./dom.js";
import { abridge, count, counted } from "./format.js";
import { plotBars, plotLines } from "./plot.js";
import { MOST_SERIES, columnsOfKind, guessChoice, seriesOf } from "./series.js";

/** A result may have thousands of columns. */
const MOST_OFFERED_VALUES = 24;

const frame = byId("chart");
const legend = byId("legend");

let result = null;
let choice = null;
let plot = null;
let stopIndex = -1;

function fillSelect(select, indexes, chosen) {
  const option = (index) => new Option(abridge(result.columns[index]?.name ?? "none", 40), index);
  select.replaceChildren(...indexes.map(option));
  select.value = chosen;
}

function valueCheckbox(index) {
  const box = withAttributes(element("input"), { type: "checkbox", value: index });
  box.checked = choice.values.includes(index);
  return element("label", box, abridge(result.columns[index].name, 40));
}

function showControls() {
  fillSelect(byId("chart-x"), columnsOfKind(result, "time", "text", "boolean", "number"), choice.x);
  fillSelect(byId("chart-split"), [-1, ...columnsOfKind(result, "text", "boolean", "number")], choice.split);
  const offered = columnsOfKind(result, "number").slice(0, MOST_OFFERED_VALUES);
  byId("chart-values").replaceChildren(...offered.map(valueCheckbox));
  byId("chart-kind").value = choice.kind;
}

function readControls({ target }) {
  choice.x = Number(byId("chart-x").value);
  choice.split = Number(byId("chart-split").value);
  choice.values = [...byId("chart-values").querySelectorAll(":checked")].map((box) => Number(box.value));
  choice.kind = byId("chart-kind").value;
  if (target === byId("chart-x") && result.columns[choice.x].kind === "time") choice.kind = "line";
  draw();
}

function showStop(index) {
  stopIndex = index;
  const stop = plot.stops[index];
  plot.marker.classList.toggle("shown", Boolean(stop));
  if (stop) plot.marker.setAttribute("transform", `translate(${choice.kind === "bar" ? "0 " : ""}${stop.position})`);
  setText(byId("chart-position"), abridge(stop?.label ?? "", 60));
  [...legend.children].forEach((entry, series) => setText(entry.lastChild, stop?.texts[series] ?? ""));
}

function notesOn(seriesCount) {
  if (!choice) return ["A chart needs rows with a time or a label, and a number."];
  if (!plot) return [choice.values.length ? "No value can be drawn." : "Choose a column to draw."];
  const { rows, has_more } = result.preview;
  return [
    has_more && `Only the first ${count(rows.length)} rows are drawn.`,
    seriesCount > MOST_SERIES && `Only ${MOST_SERIES} of ${count(seriesCount)} series are drawn.`,
    plot.omitted > 0 && `Not drawn: ${counted(plot.omitted, "value")}.`,
  ];
}

function draw() {
  if (!result || !frame.clientWidth) return;
  const all = choice ? seriesOf(result, choice) : [];
  const series = all.slice(0, MOST_SERIES);
  const entry = ({ name }, index) => element(`span.series-${index}`, element("i"), abridge(name, 40), element("b"));
  legend.replaceChildren(...series.map(entry));
  plot = null;
  if (choice) {
    const { kind, name } = result.columns[choice.x];
    const isContinuous = kind === "time" || kind === "number";
    if (!isContinuous) choice.kind = "bar";
    byId("chart-kind").value = choice.kind;
    byId("chart-kind").options[0].disabled = !isContinuous;
    const size = { width: frame.clientWidth, height: frame.clientHeight };
    plot = choice.kind === "bar" ? plotBars(series, size) : plotLines(series, size, kind === "time");
    frame.ariaLabel = `Chart of ${series.map((it) => it.name).join(", ")} by ${name}. The arrow keys read its values.`;
  }
  frame.replaceChildren(...(plot ? [plot.svg] : []));
  setText(byId("chart-note"), notesOn(all.length).filter(Boolean).join(" "));
  setText(byId("chart-position"), "");
  stopIndex = -1;
}

/** The columns that `choice` was made for. A statement that is edited and run again keeps its chart. */
let chosenFor = null;

/** @type {(shown: import("./result.js").Result) => void} */
export function showChart(shown) {
  const columns = JSON.stringify(shown.columns);
  if (columns !== chosenFor || !choice) choice = guessChoice(shown);
  result = shown;
  chosenFor = columns;
  byId("chart-controls").hidden = !choice;
  if (choice) showControls();
  draw();
}

/** @type {() => void} */
export function clearChart() {
  result = null;
  plot = null;
  for (const part of [frame, legend]) part.replaceChildren();
}

function pointAt({ clientX, clientY }) {
  if (!plot) return;
  const { left, top } = plot.svg.getBoundingClientRect();
  const position = choice.kind === "bar" ? clientY - top : clientX - left;
  const distance = (index) => Math.abs(plot.stops[index].position - position);
  showStop(plot.stops.reduce((best, _, index) => (distance(index) < distance(best) ? index : best), 0));
}

frame.addEventListener("pointermove", pointAt);
frame.addEventListener("pointerdown", pointAt);
frame.addEventListener("pointerleave", (event) => plot && event.pointerType === "mouse" && showStop(-1));
frame.addEventListener("keydown", (event) => {
  const step = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1, Home: -Infinity, End: Infinity }[event.key];
  if (!step || !plot) return;
  event.preventDefault();
  showStop(clamp(stopIndex + step, 0, plot.stops.length - 1));
  plot.marker.scrollIntoView({ block: "nearest" });
});
byId("chart-controls").addEventListener("change", readControls);

let drawnSize = "";
// The legend grows while it shows values. A redraw for that would take them away again.
new ResizeObserver(() => {
  const size = `${frame.clientWidth} ${byId("chart-panel").clientHeight}`;
  if (size !== drawnSize) requestAnimationFrame(draw);
  drawnSize = size;
}).observe(byId("chart-panel"));
