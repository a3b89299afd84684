// One query's plan, figures and text, which are refreshed until they are final.

import { Poller, call } from "./api.js";
import { element, setText, syncList } from "./dom.js";
import { bytes, count, duration, moment, percent } from "./format.js";
import { PlanView } from "./plan.js";

const REFRESH_MS = 1000;
const NO_QUERY = "Run a statement to see its plan.";
const NO_PLAN = "There is no plan: the query has not started, runs none, or ended too long ago.";

function factsOf(query) {
  const readAndPruned = (read, pruned) => `${count(read)} read, ${count(pruned)} pruned`;
  return Object.entries({
    State: query.state,
    Progress: query.progress > 0 ? percent(query.progress) : "unknown",
    Elapsed: duration(query.elapsed_ms),
    Queued: duration(query.queued_ms),
    Rows: count(query.rows),
    "Peak memory": bytes(query.peak_memory_bytes),
    Files: readAndPruned(query.files_read, query.files_pruned),
    "Row groups": readAndPruned(query.row_groups_read, query.row_groups_pruned),
    "Read, spilled": `${bytes(query.bytes_read)}, ${bytes(query.spilled_bytes)}`,
    Started: moment(query.started_at / 1000),
    User: query.user,
    Client: query.client ?? "unknown",
    Id: query.id,
  });
}

export class QueryDetail {
  #id = null;
  #poller = new Poller(() => this.#refresh());
  #reason = element("p.error");
  #note = element("p.quiet", NO_QUERY);
  #plan = new PlanView();
  #facts = element("dl.facts");
  #sql = element("pre.statement");

  /** @param {HTMLElement} container */
  constructor(container) {
    container.append(this.#reason, this.#note, this.#plan.element, this.#facts, this.#sql);
  }

  /**
   * Null empties the view.
   * @type {(id: string | null) => void}
   */
  follow(id) {
    if (id === this.#id) return;
    this.#id = id;
    for (const part of [this.#reason, this.#facts, this.#sql]) part.replaceChildren();
    this.#plan.show([]);
    setText(this.#note, id ? "" : NO_QUERY);
    if (id) this.#poller.start();
    else this.#poller.stop();
  }

  async #refresh() {
    const id = this.#id;
    const answer = await call(`queries/${id}`).catch((error) => error);
    if (id !== this.#id) return 0;
    if (answer instanceof Error) {
      setText(this.#reason, answer.message);
      if (answer.status === 404) this.#poller.stop();
      return REFRESH_MS;
    }
    const { query, plan } = answer;
    setText(this.#reason, query.reason ?? "");
    setText(this.#note, plan.length ? "" : NO_PLAN);
    setText(this.#sql, query.sql);
    this.#plan.show(plan);
    syncList(this.#facts, factsOf(query), {
      key: ([name]) => name,
      create: ([name]) => element("div", element("dt", name), element("dd")),
      update: (fact, [, value]) => setText(fact.lastChild, value),
    });
    if (query.release_ms !== null) this.#poller.stop();
    return REFRESH_MS;
  }
}
