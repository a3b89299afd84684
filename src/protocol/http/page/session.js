// Logging in and out, and the overview that is fetched once a second, which also shows whether the server is there.

import { Poller, call, forgetToken } from "./api.js";
import { byId, setText } from "./dom.js";
import { moment } from "./format.js";
import { browserStore, randomId, tabStore, userPrefix } from "./storage.js";

const REFRESH_MS = 1000;
/** A frozen server refuses nothing, so silence for this long counts as its loss. */
const SILENCE_MS = 4000;
const CALL_TIMEOUT_MS = 20_000;

const form = byId("login");
const otherTabs = new BroadcastChannel("alula-log-out");
const poller = new Poller(refresh);
const events = new EventTarget();

/** Whose work the page holds: a name, null where nobody logs in, or undefined before the first overview. */
let user;
/** That user has gone, and the page shows nothing more until it is loaded again. */
let isLoggedOut = false;
let lastAnswerAt = Date.now();

/**
 * `start` comes once, with the user's name. `resume` comes after it and after each later log-in, and `suspend` when the
 * log-in has ended. `logout` says that the user's text must go too. `overview` comes with each overview, and
 * `reconnect` when a lost server is back.
 * @param {"start" | "resume" | "suspend" | "logout" | "overview" | "reconnect"} name
 * @param {(detail: any) => void} listener
 */
export function onSession(name, listener) {
  events.addEventListener(name, (event) => listener(event.detail));
}

/** @type {() => void} */
export const refreshOverview = () => void poller.refresh();

const emit = (name, detail) => events.dispatchEvent(new CustomEvent(name, { detail }));

function showNotice(text, isLost) {
  setText(byId("notice"), text);
  document.body.classList.toggle("is-lost", isLost);
}

function showLoss(why = "The server does not answer.") {
  if (!form.hidden) return;
  showNotice(`${why} What you see is from ${moment(lastAnswerAt)}. The page keeps trying.`, true);
}

function showPage(isShown) {
  for (const part of document.querySelectorAll("main, header nav, #user")) part.hidden = !isShown;
  byId("log-out").hidden = !isShown || !user;
  form.hidden = isShown;
}

function accept(overview) {
  if (isLoggedOut || (user !== undefined && user !== overview.user)) {
    // Only a reload is sure to leave nothing of the last user behind.
    isLoggedOut = true;
    return location.reload();
  }
  const isFirst = user === undefined;
  const isResumed = isFirst || !form.hidden;
  const wasLost = document.body.classList.contains("is-lost");
  user = overview.user;
  lastAnswerAt = Date.now();
  showPage(true);
  showNotice(overview.is_ready ? "" : "The server is shutting down, and takes no new statements.", false);
  setText(byId("version"), overview.version);
  setText(byId("user"), user ?? "");
  if (isFirst) emit("start", user);
  if (isResumed) emit("resume");
  if (wasLost) emit("reconnect");
  emit("overview", overview);
}

function askForLogin(message) {
  poller.stop();
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  emit("suspend");
  showPage(false);
  showNotice("", false);
  setText(byId("login-error"), message);
  form.elements.user.focus();
}

async function refresh() {
  const watchdog = setTimeout(showLoss, SILENCE_MS);
  const answer = await call("overview", { signal: AbortSignal.timeout(CALL_TIMEOUT_MS) }).catch((error) => error);
  clearTimeout(watchdog);
  if (isLoggedOut) return REFRESH_MS;
  if (!(answer instanceof Error)) {
    accept(answer);
  } else if (answer.status === 401) {
    askForLogin(forgetToken() ? "Your log-in has ended. Log in again to go on where you were." : "");
  } else {
    showLoss(answer.status ? `The server answers with an error: ${answer.message}.` : undefined);
  }
  return REFRESH_MS;
}

async function logIn(event) {
  event.preventDefault();
  const name = form.elements.user.value;
  const password = form.elements.password.value;
  const basic = btoa(String.fromCodePoint(...new TextEncoder().encode(`${name}:${password}`)));
  // A header cannot hold every character, and no token has the others.
  const bearer = password.trim().replace(/[^ -~]/g, "?");
  const authorization = name ? `Basic ${basic}` : `Bearer ${bearer}`;
  try {
    const overview = await call("overview", { authorization, signal: AbortSignal.timeout(CALL_TIMEOUT_MS) });
    tabStore.write("last-log-out", browserStore.read("last-log-out"));
    form.reset();
    accept(overview);
    poller.start();
  } catch (error) {
    setText(byId("login-error"), error.message);
  }
}

/** Ends this tab's session, and removes the stored text of the user who logged out, if that is known. */
async function endSession(leaver) {
  isLoggedOut = true;
  const authorization = forgetToken();
  askForLogin("");
  emit("logout");
  tabStore.removeAll("");
  if (leaver) browserStore.removeAll(userPrefix(leaver));
  // The form would lose what is typed before the reload.
  form.hidden = true;
  try {
    if (authorization) await call("logout", { body: {}, authorization, signal: AbortSignal.timeout(CALL_TIMEOUT_MS) });
  } catch (error) {
    // With 401, a tab that shares the session was faster.
    if (error.status !== 401) {
      return askForLogin("You are logged out here, but the server did not confirm that the session has ended.");
    }
  }
  location.reload();
}

function logOut() {
  // This comes first, since it makes room in a storage that is full.
  endSession(user);
  browserStore.write("last-log-out", randomId());
  otherTabs.postMessage(user);
}

/** A tab that was on another site, or asleep, did not get the message. */
function hasMissedLogOut() {
  const last = browserStore.read("last-log-out");
  const isAnonymous = tabStore.keys("last-log-out").length === 0;
  return !isAnonymous && last !== undefined && last !== tabStore.read("last-log-out");
}

/**
 * Call it after all listeners are in place.
 * @type {() => void}
 */
export function startSession() {
  form.addEventListener("submit", logIn);
  byId("log-out").addEventListener("click", logOut);
  otherTabs.addEventListener("message", (event) => user && !isLoggedOut && endSession(event.data));
  // The browser may keep the page for Back, and by then its user may have logged out.
  addEventListener("pagehide", () => (document.body.hidden = true));
  addEventListener("pageshow", (event) => event.persisted && location.reload());
  if (hasMissedLogOut()) endSession();
  else poller.start();
}
