// Which view is shown, the tabs of the side panel, and the divider between the editor and the result.

import { byId, clamp, tabs } from "./dom.js";

const LEAST_EDITOR_HEIGHT = 60;
const KEY_STEP = 24;

const links = [...document.querySelectorAll("header nav button")];
const divider = byId("divider");

/**
 * `browse` is the side panel alone, for a window too narrow to hold it beside the editor.
 * @type {(name: "query" | "browse" | "activity") => void}
 */
export function showView(name) {
  document.querySelector("main").dataset.view = name;
  for (const link of links) link.setAttribute("aria-current", link.dataset.view === name);
  // An operator can bookmark the activity. Back still leaves the page.
  const hash = name === "activity" ? "#activity" : "";
  if (hash !== location.hash) history.replaceState(null, "", location.pathname + location.search + hash);
}

function resizeEditor(height) {
  const most = byId("work").clientHeight - 200;
  byId("editor").style.height = `${clamp(height, LEAST_EDITOR_HEIGHT, most)}px`;
  divider.setAttribute("aria-valuenow", Math.round((100 * byId("editor").offsetHeight) / byId("work").clientHeight));
}

divider.addEventListener("pointerdown", (down) => {
  const heightAtStart = byId("editor").offsetHeight;
  const drag = (move) => resizeEditor(heightAtStart + move.clientY - down.clientY);
  const drop = () => divider.removeEventListener("pointermove", drag);
  divider.setPointerCapture(down.pointerId);
  divider.addEventListener("pointermove", drag);
  divider.addEventListener("lostpointercapture", drop, { once: true });
});

divider.addEventListener("keydown", (event) => {
  const step = { ArrowUp: -KEY_STEP, ArrowDown: KEY_STEP }[event.key];
  if (!step) return;
  event.preventDefault();
  resizeEditor(byId("editor").offsetHeight + step);
});

const selectSideTab = tabs(byId("side-tabs"), (name) => {
  byId("tables-panel").hidden = name !== "tables";
  byId("history-panel").hidden = name !== "history";
});

const showViewOfAddress = () => showView(location.hash === "#activity" ? "activity" : "query");

for (const link of links) link.addEventListener("click", () => showView(link.dataset.view));
addEventListener("hashchange", showViewOfAddress);
selectSideTab("tables");
showViewOfAddress();
