// Calls to the server, and the making of elements. Text enters the page only as text nodes.

const TOKEN = "alula-token";

export const byId = (id) => document.getElementById(id);

/** @param {string} kind a tag, with classes after dots */
export function element(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes);
  made.append(...children);
  return made;
}

/** Leaves equal text alone, so that a selection in it survives a refresh. */
export function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

/** Rejects with the server's message, and its `status`. */
export async function call(path, { body, signal, authorization = sessionStorage.getItem(TOKEN) } = {}) {
  const headers = { "x-alula-page": "1", "content-type": "application/json", ...(authorization && { authorization }) };
  const method = body ? "POST" : "GET";
  const response = await fetch(`api/${path}`, { method, headers, signal, body: body && JSON.stringify(body) });
  if (response.headers.has("authorization")) sessionStorage.setItem(TOKEN, response.headers.get("authorization"));
  if (!response.ok) throw Object.assign(new Error(await response.text()), { status: response.status });
  return response.json();
}

export const forgetToken = () => sessionStorage.removeItem(TOKEN);

export const count = (number) => number.toLocaleString("en");

export function bytes(number) {
  const step = Math.min(4, Math.floor(Math.log2(Math.max(number, 1)) / 10));
  const scaled = number / 1024 ** step;
  return `${scaled.toFixed(step && scaled < 10 ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][step]}`;
}

export function time(milliseconds) {
  if (milliseconds < 1000) return `${milliseconds.toFixed(milliseconds < 10 ? 1 : 0)} ms`;
  const seconds = milliseconds / 1000;
  return seconds < 120 ? `${seconds.toFixed(1)} s` : `${Math.floor(seconds / 60)} min ${Math.floor(seconds % 60)} s`;
}
