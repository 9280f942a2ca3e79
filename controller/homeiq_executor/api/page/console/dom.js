// Makes elements. Whatever is shown may come from hostile code, so a string only ever becomes text.

// Characters that draw nothing, or move their neighbours. display.py escapes the same set.
const INVISIBLE =
  /((?:(?![ \t\n]|\r\n)[\p{C}\p{Z}\p{DI}\u2800\u2d7f\u303f\ufffc\u{1107f}\u{13440}-\u{13442}\u{16fe4}\u{1bc9d}\u{1d159}])+)/u;
const MOST_MARKS = 500; // In one drawing. Further escapes are not highlighted, so that the page stays quick.
let marks = 0;

/** The text, with an escape for each invisible character. @param {string} text */
function revealed(text) {
  /** @param {string} unit */
  const escape = (unit) => "\\u" + unit.charCodeAt(0).toString(16).padStart(4, "0");
  const parts = text.split(INVISIBLE).map((part, place) => (place % 2 ? part.split("").map(escape).join("") : part));
  const needed = (parts.length - 1) / 2;
  if (!needed || marks + needed > MOST_MARKS) return [parts.join("")];
  if (!marks) queueMicrotask(() => (marks = 0));
  marks += needed;
  return parts.map((part, place) => (place % 2 ? make("mark", { title: "Invisible characters" }, part) : part));
}

/** @param {Child} child @returns {(Node | string)[]} */
function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  return !child ? [] : typeof child === "string" ? revealed(child) : [child];
}

/** @template {Element} E @param {E} element @param {...Child} children */
export function fill(element, ...children) {
  element.replaceChildren();
  for (const node of nodes(children)) element.append(node);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag @param {Partial<HTMLElementTagNameMap[T]>} properties @param {...Child} children
 * @returns {HTMLElementTagNameMap[T]}
 */
export function make(tag, properties, ...children) {
  return fill(Object.assign(document.createElement(tag), properties), children);
}

/** An element of page.html. @template {HTMLElement} E @param {string} id @param {new () => E} kind */
export function $(id, kind) {
  const element = document.getElementById(id);
  if (element instanceof kind) return element;
  throw new TypeError(`#${id} is no ${kind.name}`);
}

/** @param {keyof HTMLElementTagNameMap} tag @returns {(...children: Child[]) => HTMLElement} */
const maker =
  (tag, className = "") =>
  (...children) =>
    make(tag, { className }, children);
export const [row, stack, card] = [maker("div", "row"), maker("div", "stack"), maker("div", "card stack")];
export const [list, note, code, heading] = [maker("div", "list"), maker("span", "note"), maker("code"), maker("h2")];

/** @param {Tone} tone @param {...Child} text */
export const badge = (tone, ...text) => make("span", { className: `badge ${tone}` }, text);
/** @param {Tone} tone @param {...Child} text */
export const notice = (tone, ...text) => make("p", { className: `notice ${tone}` }, text);
/** @param {string} address @param {...Child} text */
export const link = (address, ...text) => make("a", { href: `#${address}` }, text);
/** A row of a `list`. @param {string} address @param {...Child} parts */
export const item = (address, ...parts) => make("a", { className: "item", href: `#${address}` }, parts);
/** @param {Child} title @param {...Child} badges */
export const headline = (title, ...badges) => make("div", { className: "headline" }, make("b", {}, title), badges);
/** @param {string} text */
export const nothing = (text) => make("p", { className: "item note" }, text);
/** @param {Child} title @param {...Child} parts */
export const folded = (title, ...parts) => make("details", {}, make("summary", {}, title), stack(parts));
/** Stays hidden until `say` gives it a text. */
export const alert = () => make("p", { className: "notice bad", role: "alert", hidden: true });

/** Gives nothing if there are no parts. @param {string} title @param {...Child} parts */
export function titled(title, ...parts) {
  const content = nodes(parts);
  return content.length > 0 && stack(make("h3", {}, title), content);
}

/** @param {HTMLElement} element */
export function say(element, text = "") {
  if (element.hidden !== !text) element.hidden = !text;
  if (element.textContent !== text) fill(element, text);
}

/**
 * Ignores the second click of a double click. `ariaDisabled` disables it, since `disabled` would drop the focus.
 * @param {string} className @param {string} label @param {(event: MouseEvent) => unknown} act
 */
export function button(className, label, act) {
  const made = make("button", { className, type: "button" }, label);
  made.onclick = (event) => void (event.detail < 2 && made.ariaDisabled !== "true" && act(event));
  return made;
}

/** @type {WeakMap<Element, string>} */
const keys = new WeakMap();

/**
 * Makes a view only for an item whose key is new, so that the others keep their focus and selection.
 * @template T @param {Element} parent @param {T[]} items @param {(item: T) => HTMLElement} viewOf
 * @param {(item: T, place: number) => unknown} keyOf
 */
export function keepInStep(parent, items, viewOf, keyOf = (item, place) => [item, place]) {
  const wanted = new Map(items.map((item, place) => [JSON.stringify(keyOf(item, place)), item]));
  const shown = new Map([...parent.children].map((child) => [keys.get(child) ?? "", child]));
  for (const [key, child] of shown) if (!wanted.has(key)) child.remove();
  [...wanted].forEach(([key, item], place) => {
    const view = shown.get(key) ?? viewOf(item);
    keys.set(view, key);
    if (parent.children[place] !== view) parent.insertBefore(view, parent.children[place] ?? null);
  });
}

/** Draws `parent` again only if `key` has changed. @param {Element} parent @param {unknown} key @param {() => Child} draw */
export function redraw(parent, key, draw) {
  const text = JSON.stringify([key]);
  if (keys.get(parent) !== text) keys.set(fill(parent, draw()), text);
}
