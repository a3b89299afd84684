// The dialog that shows one value in full, and copies it exactly.

import { copyText } from "./clipboard.js";
import { byId, element, setText } from "./dom.js";
import { counted } from "./format.js";

/** The browser lays out only the blocks in view, so that megabytes of text do not freeze it. */
const BLOCK_LENGTH = 50_000;

const dialog = byId("viewer");
let value = "";

/** A block ends at a line break where there is one, and never within a character. */
function blocksOf(text) {
  const blocks = [];
  for (let start = 0; start < text.length; start += blocks.at(-1).length) {
    const block = text.slice(start, start + BLOCK_LENGTH);
    if (start + block.length === text.length) blocks.push(block);
    else blocks.push(block.slice(0, block.lastIndexOf("\n") + 1) || block.replace(/[\ud800-\udbff]$/, ""));
  }
  return blocks;
}

function describe(cell) {
  if (cell === null) return "NULL";
  let characters = 0;
  for (const _ of value) characters++;
  const size = counted(characters, "character");
  return cell === value ? size : `only the first ${size}; saving the result gives the whole value`;
}

/** @type {(column: import("./catalog.js").Column, row: number, cell: import("./result.js").Cell) => void} */
export function openViewer({ name, type }, row, cell) {
  value = cell?.start ?? cell ?? "";
  setText(byId("viewer-name"), name);
  setText(byId("viewer-about"), `${type} · row ${row + 1} · ${describe(cell)}`);
  setText(byId("viewer-copied"), "");
  byId("viewer-value").replaceChildren(...blocksOf(value).map((block) => element("div", element("span", block))));
  byId("viewer-copy").hidden = cell === null;
  dialog.showModal();
  byId("viewer-value").scrollTo(0, 0);
}

byId("viewer-copy").addEventListener("click", async () => {
  setText(byId("viewer-copied"), (await copyText(value)) ? "Copied." : "The browser refused to copy.");
});

dialog.addEventListener("close", () => {
  // The event comes late, and the dialog may show another value by then.
  if (dialog.open) return;
  value = "";
  byId("viewer-value").replaceChildren();
});
