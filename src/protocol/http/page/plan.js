// A query's plan: first the operators that took the most time, and then all of them as a tree.

import { button, element, setText, syncList } from "./dom.js";
import { bytes, counted, duration, percent } from "./format.js";

/** @typedef {{depth: number, text: string, rows: number | null, time_ms: number, spilled_bytes: number}} Operator */

const MOST_HOTSPOTS = 3;
const LEAST_HOT_SHARE = 0.05;

/**
 * An only input stands right below its operator, and only the inputs of a join or a union are indented. So a deep plan
 * fits a narrow window. Operators come each before its inputs.
 */
function layOut(operators) {
  const total = operators.reduce((sum, { time_ms }) => sum + time_ms, 0);
  const path = [];
  const nodes = operators.map((operator, index) => {
    const [, name, detail] = operator.text.match(/^(\w+?)(?:Exec)?\b:? ?(.*)$/s) ?? ["", "", operator.text];
    const parent = path[operator.depth - 1];
    const node = { ...operator, index, name, detail, parent, inputs: 0, share: total ? operator.time_ms / total : 0 };
    if (parent) parent.inputs++;
    path[operator.depth] = node;
    return node;
  });
  for (const node of nodes) {
    node.isBranch = node.parent?.inputs > 1;
    node.indent = (node.parent?.indent ?? 0) + Number(node.isBranch);
  }
  return nodes;
}

function shareBar() {
  return element("span.share", element("i"));
}

function operatorElement({ name, indent, isBranch }) {
  const title = element("span.title", element("b", name), element("span.about.quiet"));
  const figures = [element("span.rows.quiet"), element("span.time"), shareBar()];
  const made = element("details.operator", element("summary", title, ...figures), element("pre"));
  made.classList.toggle("branch", isBranch);
  made.style.setProperty("--indent", indent);
  return made;
}

function updateOperator(made, { detail, text, rows, time_ms, spilled_bytes, share, rank }) {
  const amounts = [rows !== null && counted(rows, "row"), spilled_bytes && `spilled ${bytes(spilled_bytes)}`];
  setText(made.querySelector(".about"), detail);
  setText(made.querySelector("pre"), text);
  setText(made.querySelector(".rows"), amounts.filter(Boolean).join(", "));
  setText(made.querySelector(".time"), duration(time_ms));
  made.style.setProperty("--share", share);
  made.dataset.rank = rank ?? "";
}

function updateHotspot(made, { name, detail, share, rank }) {
  setText(made.querySelector("b"), name);
  setText(made.querySelector(".time"), `${percent(share)} of the time`);
  setText(made.querySelector(".about"), detail);
  made.style.setProperty("--share", share);
  made.dataset.rank = rank;
}

/** It is updated in place, so that a running query's plan keeps its focus and its open operators. */
export class PlanView {
  #hotspots = element("div.hotspots");
  #tree = element("div.operators");
  element = element("div.plan", this.#hotspots, this.#tree);

  #hotspotElement({ index }) {
    const reveal = () => {
      const operator = this.#tree.children[index];
      operator.open = true;
      operator.firstChild.focus();
    };
    return button("hotspot", reveal, element("b"), element("span.time"), shareBar(), element("span.about.quiet"));
  }

  /** @type {(operators: Operator[]) => void} */
  show(operators) {
    const nodes = layOut(operators);
    const slow = nodes.filter(({ share }) => share >= LEAST_HOT_SHARE);
    const hottest = slow.sort((a, b) => b.share - a.share).slice(0, MOST_HOTSPOTS);
    hottest.forEach((node, rank) => (node.rank = rank + 1));
    const key = ({ index, name, indent, isBranch }) => `${index} ${name} ${indent} ${isBranch}`;
    syncList(this.#tree, nodes, { key, create: operatorElement, update: updateOperator });
    syncList(this.#hotspots, hottest, { key, create: (node) => this.#hotspotElement(node), update: updateHotspot });
  }
}
