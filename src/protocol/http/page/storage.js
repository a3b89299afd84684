// What the page keeps in the browser. Storage may be full or refused, and nothing here throws when it is.

const PREFIX = "alula:";
/** A value of any other version reads as absent. */
const FORMAT_VERSION = 1;

class Store {
  #name;

  /** Takes the storage's name, since even getting the object can throw. */
  constructor(name) {
    this.#name = name;
  }

  #attempt(action, otherwise) {
    try {
      return action(window[this.#name]);
    } catch {
      return otherwise;
    }
  }

  /** @type {(key: string) => any} */
  read(key) {
    const stored = this.#attempt((storage) => JSON.parse(storage.getItem(PREFIX + key)));
    return stored?.version === FORMAT_VERSION ? stored.value : undefined;
  }

  /**
   * Says whether the value was stored.
   * @type {(key: string, value: any) => boolean}
   */
  write(key, value) {
    const write = (storage) => {
      storage.setItem(PREFIX + key, JSON.stringify({ version: FORMAT_VERSION, value }));
      return true;
    };
    return this.#attempt(write, false);
  }

  /** @type {(key: string) => void} */
  remove(key) {
    this.#attempt((storage) => storage.removeItem(PREFIX + key));
  }

  /** @type {(start: string) => string[]} */
  keys(start) {
    const all = this.#attempt(Object.keys, []);
    return all.filter((key) => key.startsWith(PREFIX + start)).map((key) => key.slice(PREFIX.length));
  }

  /** @type {(start: string) => void} */
  removeAll(start) {
    for (const key of this.keys(start)) this.remove(key);
  }
}

/** All tabs share it, and it outlives them. */
export const browserStore = new Store("localStorage");
/** This tab's own. It survives a reload. */
export const tabStore = new Store("sessionStorage");

/**
 * What the keys of a user's drafts and history start with. The name is null where nobody logs in.
 * @type {(user: string | null) => string}
 */
export const userPrefix = (user) => `user:${encodeURIComponent(user ?? "")}:`;

/**
 * `crypto.randomUUID` would need TLS.
 * @type {() => string}
 */
export const randomId = () => crypto.getRandomValues(new Uint32Array(2)).join("-");
