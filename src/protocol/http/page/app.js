// Logging in, the refresh once a second, and the charts.

import { byId, bytes, call, element, forgetToken, setText } from "./base.js";
import { loadTables } from "./editor.js";
import { refreshDetail, showQueries } from "./queries.js";

const SECONDS_SHOWN = 300;
const main = document.querySelector("main");

function chart(title, values, ceiling, text, note) {
  const shape = (tag, attributes) => {
    const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
    Object.entries(attributes).forEach(([name, value]) => made.setAttribute(name, value));
    return made;
  };
  const [top, last] = [Math.max(ceiling, ...values), Math.max(values.length - 1, 1)];
  const width = Math.min(Math.max(last, 30), SECONDS_SHOWN);
  const points = values.map((value, index) => `${width - last + index},${39 - (37 * value) / top}`).join(" ");
  const drawing = shape("svg", { viewBox: `0 0 ${width} 40`, preserveAspectRatio: "none", "aria-hidden": true });
  drawing.append(shape("polygon", { points: `${width - last},40 ${points} ${width},40` }), shape("polyline", { points }));
  const now = element("p", element("b", text(values.at(-1) ?? 0)), element("span.quiet", ` ${note}`));
  return element("div.card.chart", element("h2", title), now, drawing);
}

function showLoad({ history, threads, max_queries, memory_limit }) {
  const of = (name) => history.map((sample) => sample[name]);
  byId("charts").replaceChildren(
    chart("Running", of("running"), 4, String, `of ${max_queries} slots`),
    chart("Queued", of("queued"), 4, String, "waiting"),
    chart("CPU", of("busy_cores"), threads, (cores) => cores.toFixed(1), `of ${threads} threads`),
    chart("Memory", of("resident_bytes"), 2 ** 28, bytes, memory_limit ? `limit ${bytes(memory_limit)}` : ""),
  );
}

function showWorkers({ workers }) {
  const row = ({ address, state, reason, load }) => {
    const about = load ? `threads: ${load.threads}, queries: ${load.queries}, memory: ${bytes(load.memory_bytes)}` : reason;
    const made = element("div.query.worker", element("span.state", state), element("code", address), element("span.quiet", about));
    made.dataset.state = { ready: "finished", stopping: "queued", unavailable: "failed" }[state];
    return made;
  };
  byId("cluster").hidden = !workers.length;
  byId("workers").replaceChildren(...workers.map(row));
}

function show(overview) {
  if (main.hidden) loadTables();
  [main.hidden, byId("login").hidden, byId("log-out").hidden] = [false, true, !overview.user];
  setText(byId("version"), overview.version);
  setText(byId("user"), overview.user ?? "");
  setText(byId("status"), overview.is_ready ? "" : "The server is shutting down");
  showLoad(overview);
  showWorkers(overview);
  showQueries(overview);
}

async function refresh() {
  try {
    show(await call("overview"));
    await refreshDetail();
  } catch (error) {
    if (error.status !== 401) return setText(byId("status"), error.status ? error.message : "The server does not answer");
    // Whoever logs in next must not see this user's results.
    if (!main.hidden) return location.reload();
    [main.hidden, byId("login").hidden, byId("log-out").hidden] = [true, false, true];
    byId("login").elements.user.focus();
  }
}

byId("login").addEventListener("submit", async (event) => {
  event.preventDefault();
  const { user, password } = event.target.elements;
  const basic = btoa(String.fromCodePoint(...new TextEncoder().encode(`${user.value}:${password.value}`)));
  try {
    show(await call("overview", { authorization: user.value ? `Basic ${basic}` : `Bearer ${password.value}` }));
    event.target.reset();
    setText(byId("login-error"), "");
  } catch (error) {
    setText(byId("login-error"), error.message);
  }
});

byId("log-out").addEventListener("click", () => {
  forgetToken();
  location.reload();
});

document.addEventListener("queries-changed", refresh);

for (;;) {
  if (byId("login").hidden && !document.hidden) await refresh();
  await new Promise((resume) => setTimeout(resume, 1000));
}
