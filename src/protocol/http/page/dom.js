// Makes and updates elements. Text enters the page only as text nodes, so no name or value can become markup.

const SVG = "http://www.w3.org/2000/svg";

/** @type {(id: string) => HTMLElement} */
export const byId = (id) => document.getElementById(id);

/**
 * @param {string} kind a tag, with classes after dots
 * @param {...(Node | string)} children
 * @returns {HTMLElement}
 */
export function element(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const made = document.createElement(tag);
  if (classes.length) made.className = classes.join(" ");
  made.append(...children);
  return made;
}

/**
 * @template {Element} T
 * @param {T} target
 * @param {Record<string, string | number | boolean>} attributes
 * @returns {T}
 */
export function withAttributes(target, attributes) {
  for (const [name, value] of Object.entries(attributes)) target.setAttribute(name, value);
  return target;
}

/** @type {(tag: string, attributes: object, ...children: (Node | string)[]) => SVGElement} */
export function shape(tag, attributes, ...children) {
  const made = withAttributes(document.createElementNS(SVG, tag), attributes);
  made.append(...children);
  return made;
}

/** @type {(kind: string, onClick: (event: MouseEvent) => void, ...children: (Node | string)[]) => HTMLElement} */
export function button(kind, onClick, ...children) {
  const made = element(`button.${kind}`, ...children);
  made.type = "button";
  made.addEventListener("click", onClick);
  return made;
}

/**
 * Leaves equal text alone, so that a selection in it survives a refresh and a screen reader does not repeat it.
 * @type {(target: Element, text: string) => void}
 */
export function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

/**
 * Unlike `disabled`, this leaves the keyboard's focus on the button. Its handler must check for itself.
 * @type {(target: Element, isEnabled: boolean) => void}
 */
export function setEnabled(target, isEnabled) {
  target.setAttribute("aria-disabled", !isEnabled);
}

/**
 * A fraction of 0 says nothing about the work that is left, so the bar is then indeterminate.
 * @type {(bar: HTMLProgressElement, fraction: number) => void}
 */
export function setProgress(bar, fraction) {
  if (fraction >= 0.01) bar.value = Math.floor(100 * fraction) / 100;
  else bar.removeAttribute("value");
}

/**
 * Gives `list` a child for each item. A child whose key stays is the same element afterwards, so a refresh takes away
 * no focus, click or open entry.
 * @template T
 * @param {Element} list
 * @param {T[]} items
 * @param {{key: (item: T) => string, create: (item: T) => HTMLElement, update?: (child: Element, item: T) => void}} how
 */
export function syncList(list, items, { key, create, update }) {
  const wanted = new Map(items.map((item) => [key(item), item]));
  const kept = new Map();
  for (const child of [...list.children]) {
    if (wanted.has(child.dataset.key)) kept.set(child.dataset.key, child);
    else child.remove();
  }
  let next = list.firstElementChild;
  for (const [name, item] of wanted) {
    const child = kept.get(name) ?? withAttributes(create(item), { "data-key": name });
    if (child === next) next = next.nextElementSibling;
    else list.insertBefore(child, next);
    update?.(child, item);
  }
}

/**
 * Makes the children of a `tablist` work by click and by arrow keys.
 * @param {HTMLElement} list whose children each have a `data-tab`
 * @param {(name: string) => void} onSelect
 * @returns {(name: string) => void} selects a tab
 */
export function tabs(list, onSelect) {
  const all = [...list.children];
  const select = (name) => {
    for (const tab of all) {
      const isSelected = tab.dataset.tab === name;
      withAttributes(tab, { "aria-selected": isSelected, tabindex: isSelected ? 0 : -1 });
    }
    onSelect(name);
  };
  for (const tab of all) tab.addEventListener("click", () => select(tab.dataset.tab));
  list.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!step) return;
    const next = all.at((all.indexOf(event.target) + step) % all.length);
    next.focus();
    select(next.dataset.tab);
  });
  return select;
}

/** @type {(value: number, least: number, most: number) => number} */
export const clamp = (value, least, most) => Math.max(least, Math.min(value, most));
