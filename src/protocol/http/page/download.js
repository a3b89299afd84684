// Saves a whole result. The statement runs again, and the browser streams the file to disk, so the page holds none of
// it. A line below the result follows the query, since a browser does not say why a download failed.

import { call } from "./api.js";
import { button, byId, element, setProgress, setText, withAttributes } from "./dom.js";
import { counted } from "./format.js";
import { onSession } from "./session.js";

const FORMAT_NAMES = { csv: "CSV", parquet: "Parquet" };
const FOLLOW_MS = 500;

const list = byId("downloads");
const queryIds = new Set();
/** The statements and formats that are being saved. A double click must not save twice. */
const unfinished = new Set();

/** @type {(queryId: string) => boolean} */
export const isDownload = (queryId) => queryIds.has(queryId);

class DownloadLine {
  #name;
  #queryId = null;
  #text = element("span");
  #bar = withAttributes(element("progress"), { "aria-label": "Progress of the download" });
  #button = button("small", (event) => event.detail > 1 || this.#press(), "Cancel");
  #line = element("div.download.bar", this.#text, this.#bar, this.#button);

  constructor(name) {
    this.#name = name;
    this.#button.hidden = true;
    setText(this.#text, `Saving as ${name}…`);
    list.append(this.#line);
  }

  #press() {
    if (this.#bar.hidden) return this.#line.remove();
    // If the call fails, the line goes on showing that the query runs.
    call(`queries/${this.#queryId}/cancel`, { body: {} }).catch(() => {});
  }

  #end(state, text) {
    this.#line.dataset.state = state;
    this.#line.classList.add("ended");
    this.#bar.hidden = true;
    this.#button.hidden = false;
    setText(this.#button, "Dismiss");
    setText(this.#text, text);
  }

  fail(reason) {
    this.#end("failed", `The ${this.#name} file was not saved whole: ${reason}`);
  }

  #show({ state, rows, progress, reason }) {
    if (state === "finished") return this.#end(state, `Sent all of the ${this.#name} file: ${counted(rows, "row")}.`);
    if (state === "failed" || state === "cancelled") return this.fail(reason ?? state);
    setProgress(this.#bar, progress);
    setText(this.#text, `Saving as ${this.#name}: ${state === "queued" ? "waiting" : counted(rows, "row")}…`);
  }

  /** Returns when the query has ended. */
  async follow(queryId) {
    this.#queryId = queryId;
    this.#button.hidden = false;
    while (this.#line.isConnected) {
      const answer = await call(`queries/${queryId}`).catch((error) => error);
      if (answer.query) this.#show(answer.query);
      else if (answer.status) this.fail(answer.message);
      // The download may outlast a short loss of the server.
      else setText(this.#text, `Saving as ${this.#name}: the server does not answer…`);
      if (this.#bar.hidden) return;
      await new Promise((resume) => setTimeout(resume, FOLLOW_MS));
    }
  }
}

/** @type {(sql: string, format: "csv" | "parquet") => Promise<void>} */
export async function save(sql, format) {
  const key = `${format} ${sql}`;
  if (unfinished.has(key)) return;
  unfinished.add(key);
  for (const ended of list.querySelectorAll(".ended")) ended.remove();
  const line = new DownloadLine(FORMAT_NAMES[format]);
  try {
    const { id, url } = await call("downloads", { body: { sql, format } });
    queryIds.add(id);
    withAttributes(element("a"), { href: url, download: "" }).click();
    await line.follow(id);
  } catch (error) {
    line.fail(error.message);
  }
  unfinished.delete(key);
}

onSession("suspend", () => list.replaceChildren());
