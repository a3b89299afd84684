// Keeps the editor's text through a reload, a closed tab and a crash.
//
// Each tab writes a draft of its own, so no tab overwrites another's text. A tab that closes gives its draft up, and
// the next tab that starts with that text takes it over. A reload uses a second copy, in the tab's own storage.

import { withoutSecrets } from "./secrets.js";
import { browserStore, randomId, tabStore, userPrefix } from "./storage.js";

const MOST_DRAFTS = 20;

/** @typedef {{key: string, text: string, savedAt: number, owner: string | null}} Draft */

export class Drafts {
  #prefix;
  #owner = randomId();
  #key = null;

  /** @param {string | null} user */
  constructor(user) {
    this.#prefix = `${userPrefix(user)}draft:`;
  }

  /** The newest is first. */
  #all() {
    const drafts = browserStore.keys(this.#prefix).map((key) => ({ ...browserStore.read(key), key }));
    return drafts.filter(({ text }) => typeof text === "string").sort((a, b) => b.savedAt - a.savedAt);
  }

  #ownsDraft() {
    return this.#key !== null && browserStore.read(this.#key)?.owner === this.#owner;
  }

  /**
   * The text that this tab had, or else the newest draft.
   * @returns {string}
   */
  restore() {
    const drafts = this.#all();
    const own = tabStore.read(this.#prefix);
    const text = typeof own === "string" ? own : (drafts[0]?.text ?? "");
    const abandoned = drafts.find((draft) => draft.text === text && draft.owner === null);
    if (abandoned) {
      this.#key = abandoned.key;
      browserStore.write(this.#key, { text, savedAt: abandoned.savedAt, owner: this.#owner });
    }
    tabStore.write(this.#prefix, text);
    return text;
  }

  /**
   * @param {string} editorText
   * @returns {boolean} whether the text will outlive the tab
   */
  save(editorText) {
    const text = withoutSecrets(editorText);
    // An older copy must not win over the browser's at a reload.
    if (!tabStore.write(this.#prefix, text)) tabStore.remove(this.#prefix);
    if (!this.#ownsDraft()) {
      this.#key = this.#prefix + randomId();
      for (const { key } of this.#all().slice(MOST_DRAFTS - 1)) browserStore.remove(key);
    }
    if (text.trim()) return browserStore.write(this.#key, { text, savedAt: Date.now(), owner: this.#owner });
    browserStore.remove(this.#key);
    return true;
  }

  /** Lets another tab, or this one after a reload, take the draft over. */
  release() {
    if (this.#ownsDraft()) browserStore.write(this.#key, { ...browserStore.read(this.#key), owner: null });
  }

  /**
   * Those of other tabs, open or closed.
   * @returns {Draft[]}
   */
  others() {
    return this.#all().filter(({ key }) => key !== this.#key);
  }
}
