// The list of completions at the editor's cursor.

import { byId, clamp, element, setText, withAttributes } from "./dom.js";
import { rectangleAt, replace, textarea } from "./editor.js";
import { abridge } from "./format.js";
import { contextAt, suggest } from "./suggestions.js";

const popup = byId("completion");
const list = byId("suggestions");

/** The request that is being answered or shown. An answer to any other is stale. */
let request = null;
let suggestions = [];
let selected = 0;
/** Whether the user asked for the list or moved in it. Until then Enter breaks the line, as a fast typist expects. */
let isEngaged = false;

function hide() {
  popup.hidden = true;
  list.replaceChildren();
  textarea.removeAttribute("aria-activedescendant");
}

function close() {
  request = null;
  hide();
}

function select(index) {
  selected = (index + suggestions.length) % suggestions.length;
  [...list.children].forEach((option, position) => option.setAttribute("aria-selected", position === selected));
  const option = list.children[selected];
  list.scrollTop = clamp(list.scrollTop, option.offsetTop + option.offsetHeight - list.clientHeight, option.offsetTop);
  textarea.setAttribute("aria-activedescendant", option.id);
  setText(byId("suggestion-help"), abridge(suggestions[selected].help ?? "", 240));
}

function accept(index) {
  const { start, end } = request.context;
  const { text } = suggestions[index];
  replace(start, end, text);
  close();
}

function optionElement({ label, kind, detail }, index) {
  const option = element(`div.suggestion.${kind}`, element("span", label), element("small.quiet", detail ?? kind));
  option.addEventListener("click", () => accept(index));
  return withAttributes(option, { id: `suggestion-${index}`, role: "option" });
}

/** Below the name if there is room, and always within the window. */
function position() {
  const anchor = rectangleAt(request.context.start);
  const fitsBelow = anchor.bottom + popup.offsetHeight < innerHeight || anchor.top < popup.offsetHeight;
  popup.style.left = `${clamp(anchor.left - 9, 4, document.documentElement.clientWidth - popup.offsetWidth - 4)}px`;
  popup.style.top = `${fitsBelow ? anchor.bottom + 4 : anchor.top - popup.offsetHeight - 4}px`;
}

function show(found) {
  const { start, end } = request.context;
  const typed = textarea.value.slice(start, end).toLowerCase();
  const isComplete = found.some(({ text }) => text.toLowerCase() === typed);
  if (!found.length || (isComplete && !isEngaged)) return hide();
  const chosen = isEngaged && selected > 0 && !popup.hidden ? suggestions[selected].text : null;
  suggestions = found;
  list.replaceChildren(...found.map(optionElement));
  popup.hidden = false;
  select(Math.max(0, found.findIndex(({ text }) => text === chosen)));
  position();
}

async function open(isAsked) {
  const { value, selectionStart, selectionEnd } = textarea;
  const context = selectionStart === selectionEnd ? contextAt(value, selectionStart) : null;
  if (!context || !(isAsked || context.prefix || context.qualifier.length)) return close();
  const own = { context, cursor: selectionStart };
  request = own;
  isEngaged = isAsked;
  selected = 0;
  // What is known shows at once. The columns join it when their tables have been opened.
  for (const withColumns of [false, true]) {
    const found = await suggest(context, { isBeforeBracket: value[context.end] === "(", withColumns });
    if (request !== own) return;
    show(found);
  }
}

/** Says whether the key was the list's. */
function handleKey({ key, ctrlKey, metaKey, shiftKey, altKey }) {
  if (key === " " && ctrlKey) {
    open(true);
    return true;
  }
  const isPlain = !(ctrlKey || metaKey || shiftKey || altKey);
  const isShown = !popup.hidden;
  if (isShown && isPlain && (key === "ArrowDown" || key === "ArrowUp")) {
    isEngaged = true;
    select(selected + (key === "ArrowDown" ? 1 : -1));
    return true;
  }
  if (isShown && isPlain && (key === "Tab" || (key === "Enter" && isEngaged))) {
    accept(selected);
    return true;
  }
  if (key === "Escape" || key === "Enter") close();
  return isShown && key === "Escape";
}

textarea.addEventListener("keydown", (event) => {
  if (!event.isComposing && handleKey(event)) event.preventDefault();
});

textarea.addEventListener("input", ({ inputType, data }) => {
  // A phone's keyboard composes every word.
  const isTyped = (inputType === "insertText" && data?.length === 1) || inputType === "insertCompositionText";
  if (isTyped || (inputType === "deleteContentBackward" && request)) open(false);
  else close();
});

document.addEventListener("selectionchange", () => {
  if (request && (textarea.selectionStart !== request.cursor || textarea.selectionEnd !== request.cursor)) close();
});
textarea.addEventListener("blur", close);
byId("editor").addEventListener("scroll", () => popup.hidden || position());
// A click in the list leaves the focus in the editor.
popup.addEventListener("mousedown", (event) => event.preventDefault());
