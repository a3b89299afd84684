// Starts the page, and ties the editor's text to the user who has logged in.
//
// `session` logs in and fetches the overview. `editor` and `completion` edit SQL, `runner` runs it, and `result` shows
// what came back as a `grid`, a `chart` or a `plan`. `tables` and `history` fill the side panel, and `load` and
// `queries` the view of the server's activity. The other modules listen for themselves once they are imported.

import "./completion.js";
import "./load.js";
import "./queries.js";
import "./runner.js";
import { byId } from "./dom.js";
import { Drafts } from "./drafts.js";
import { load, textarea } from "./editor.js";
import { startHistory } from "./history.js";
import { onSession, startSession } from "./session.js";

let drafts = null;

onSession("start", (user) => {
  drafts = new Drafts(user);
  load(drafts.restore());
  startHistory(user, drafts);
});

// On a phone, the focus would bring up a keyboard that nobody asked for.
onSession("resume", () => matchMedia("(pointer: coarse)").matches || textarea.focus());

onSession("logout", () => {
  drafts = null;
  load("");
});

textarea.addEventListener("input", () => {
  if (drafts) byId("unsaved").hidden = drafts.save(textarea.value);
});
addEventListener("pagehide", () => drafts?.release());

startSession();
