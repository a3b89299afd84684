// The server's load over the last five minutes, and its workers.

import { byId, element, setText, shape, syncList } from "./dom.js";
import { bytes } from "./format.js";
import { onSession } from "./session.js";

const SECONDS_SHOWN = 300;
/** A worker's state takes the colour of a query's. */
const WORKER_COLOURS = { ready: "running", stopping: "queued", unavailable: "failed" };

/** The top of the drawing is `ceiling`, unless a value is higher. */
function gauge({ title, values, ceiling, format, note }) {
  const top = Math.max(ceiling, ...values);
  const last = Math.max(values.length - 1, 1);
  const width = Math.min(Math.max(last, 30), SECONDS_SHOWN);
  const points = values.map((value, index) => `${width - last + index},${39 - (37 * value) / top}`).join(" ");
  const drawing = shape(
    "svg",
    { viewBox: `0 0 ${width} 40`, preserveAspectRatio: "none", "aria-hidden": true },
    shape("polygon", { points: `${width - last},40 ${points} ${width},40` }),
    shape("polyline", { points }),
  );
  const now = element("p", element("b", format(values.at(-1) ?? 0)), element("span.quiet", ` ${note}`));
  return element("div.card.gauge", element("h2", title), now, drawing);
}

function showLoad({ history, threads, max_queries, memory_limit }) {
  const of = (name) => history.map((sample) => sample[name]);
  const cores = (number) => number.toFixed(1);
  const limit = memory_limit ? `limit ${bytes(memory_limit)}` : "no limit";
  byId("load").replaceChildren(
    gauge({ title: "Running", values: of("running"), ceiling: 4, format: String, note: `of ${max_queries} slots` }),
    gauge({ title: "Queued", values: of("queued"), ceiling: 4, format: String, note: "waiting" }),
    gauge({ title: "CPU", values: of("busy_cores"), ceiling: threads, format: cores, note: `of ${threads} threads` }),
    gauge({ title: "Memory", values: of("resident_bytes"), ceiling: 2 ** 28, format: bytes, note: limit }),
  );
}

function workerRow({ address }) {
  return element("div.worker", element("span.state"), element("code", address), element("span.quiet"));
}

function updateWorker(row, { state, reason, load }) {
  const figures = load && `threads: ${load.threads}, queries: ${load.queries}, memory: ${bytes(load.memory_bytes)}`;
  row.dataset.state = WORKER_COLOURS[state];
  setText(row.firstChild, state);
  setText(row.lastChild, figures ?? reason ?? "");
}

function showWorkers({ workers }) {
  byId("cluster").hidden = !workers.length;
  syncList(byId("workers"), workers, { key: ({ address }) => address, create: workerRow, update: updateWorker });
}

onSession("overview", showLoad);
onSession("overview", showWorkers);
