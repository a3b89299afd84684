// Calls to the server, with the token that names this tab's session.

import { tabStore } from "./storage.js";

/** It is replaced at a log-out, so that a late answer cannot bring the old token back. */
let credentials = { token: tabStore.read("token") };

/** @type {(message: string, status: number) => Error} */
const failure = (message, status) => Object.assign(new Error(message), { status });

/**
 * Rejects with the server's message and its `status`. The status is 0 if no whole answer came.
 * @param {string} path below `api/`
 * @param {{body?: object, signal?: AbortSignal, authorization?: string}} options a body makes it a POST
 * @returns {Promise<any>}
 */
export async function call(path, { body, signal, authorization = credentials.token } = {}) {
  const sentWith = credentials;
  const headers = { "x-alula-page": "1", "content-type": "application/json", ...(authorization && { authorization }) };
  const request = { method: body ? "POST" : "GET", headers, signal, body: body && JSON.stringify(body) };
  let response;
  let text;
  try {
    response = await fetch(`api/${path}`, request);
    text = await response.text();
  } catch {
    throw failure("The server does not answer.", 0);
  }
  if (response.headers.has("authorization") && sentWith === credentials) {
    credentials.token = response.headers.get("authorization");
    tabStore.write("token", credentials.token);
  }
  if (!response.ok) throw failure(text || `The server answered with status ${response.status}.`, response.status);
  return text ? JSON.parse(text) : null;
}

/**
 * Returns the token that it forgot.
 * @type {() => string | undefined}
 */
export function forgetToken() {
  const { token } = credentials;
  credentials = {};
  tabStore.remove("token");
  return token;
}

/** Repeats a step while the tab is visible. Two steps never overlap, so a slow server gets no pile of calls. */
export class Poller {
  #step;
  #timer;
  #isStarted = false;
  #isBusy = false;
  #isDue = false;

  /** @param {() => Promise<number>} step gives the milliseconds to wait before the next one */
  constructor(step) {
    this.#step = step;
    document.addEventListener("visibilitychange", () => this.refresh());
  }

  start() {
    this.#isStarted = true;
    this.refresh();
  }

  stop() {
    this.#isStarted = false;
  }

  /** Takes the next step as soon as possible. */
  async refresh() {
    this.#isDue = true;
    if (this.#isBusy || !this.#isStarted || document.hidden) return;
    clearTimeout(this.#timer);
    this.#isDue = false;
    this.#isBusy = true;
    let pause = 1000;
    try {
      pause = await this.#step();
    } finally {
      this.#isBusy = false;
      this.#timer = setTimeout(() => this.refresh(), this.#isDue ? 0 : pause);
    }
  }
}
