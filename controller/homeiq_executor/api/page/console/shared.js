// What every screen uses. The console's scripts are joined into one module, and this is the first.

const $ = (id) => document.getElementById(id);
const PATIENCE_MS = 10000;
const SETTLE_MS = 1000; // Longer than a double tap, or than a finger takes to land
const screens = {}; // By name: what to do when each is opened
const TOKEN_NAMES = { token: "caller’s token", admin: "ADMIN_TOKEN" };

const present = (children) => children.flat(Infinity).filter((child) => child);

// The only way in which anything gets into the page. A string among the children becomes text.
function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  for (const child of present(children)) element.append(child);
  return element;
}

const fill = (element, ...children) => element.replaceChildren(...present(children));
const isOpen = (screen) => !$(`${screen}-screen`).hidden;
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

function say(element, text) {
  element.hidden = !text;
  if (element.textContent !== (text || "")) element.textContent = text || "";
}

const badge = (tone, text) => make("span", { className: `badge ${tone}` }, text);
const note = (...text) => make("span", { className: "note" }, text);
const notice = (tone, ...text) => make("p", { className: `notice ${tone}` }, text);
const row = (...parts) => make("div", { className: "row" }, parts);
const stack = (...parts) => make("div", { className: "stack" }, parts);
const block = (text, tone = "") => text && make("pre", { className: `scrolls ${tone}`, tabIndex: 0 }, text);
const titled = (title, ...parts) => present(parts).length > 0 && stack(make("h3", {}, title), parts);

// The second click of a double click is ignored.
function button(tone, label, act) {
  const onclick = (event) => event.detail < 2 && act(event);
  return make("button", { className: tone, type: "button", onclick }, label);
}

// Disables buttons that have just appeared or moved, since a finger may be on its way to that spot.
function hold(fieldset) {
  fieldset.disabled = true;
  clearTimeout(fieldset.timer);
  fieldset.timer = setTimeout(() => (fieldset.disabled = false), SETTLE_MS);
  return fieldset;
}

class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

const saved = (kind) => sessionStorage.getItem(kind) ?? localStorage.getItem(kind) ?? "";
const refused = new Set(); // The kinds of token that got a 401. They are not retried until changed.

// `json` is sent as the body. Throws a Refusal if the service said no, and another error if it is unreachable.
async function ask(kind, path, { json, token = saved(kind), ...options } = {}) {
  const name = TOKEN_NAMES[kind];
  if (!token) throw new Refusal(`This needs the ${name}. Enter it under Tokens.`, 401);
  const wrong = new Refusal(`The ${name} is wrong. Change it under Tokens.`, 401);
  if (refused.has(kind) || /[^!-~]/.test(token)) throw wrong;
  const reply = await fetch(path, {
    signal: AbortSignal.timeout(PATIENCE_MS),
    ...(json && { method: "POST", body: JSON.stringify(json) }),
    ...options,
    headers: { ...options.headers, "X-Executor-Token": token },
  });
  if (reply.ok) return reply;
  if (reply.status === 401) {
    if (token === saved(kind)) refused.add(kind);
    throw wrong;
  }
  const { detail } = await reply.json();
  const problem = ({ loc, msg }) => (loc.length > 1 && !msg.includes(loc.at(-1)) ? `${loc.at(-1)}: ${msg}` : msg);
  throw new Refusal(detail.map?.(problem).join("; ") ?? detail, reply.status);
}

const read = async (...request) => parse(await (await ask(...request)).text());
const explain = (error) => (error instanceof Refusal ? error.message : "The service does not answer.");

// Runs `work`, and shows in `element` why it failed, or hides that element.
async function reporting(element, work) {
  try {
    await work();
    say(element);
  } catch (error) {
    say(element, explain(error));
  }
}

// Adds and removes only what has changed, so that the rest keeps its focus and stays open.
function keepInStep(list, items, keyOf, viewOf) {
  const wanted = new Set(items.map(keyOf));
  const shown = new Map([...list.children].map((child) => [child.dataset.key, child]));
  for (const [key, child] of shown) if (!wanted.has(key)) child.remove();
  items.forEach((item, place) => {
    if (shown.has(keyOf(item))) return;
    const view = viewOf(item);
    view.dataset.key = keyOf(item);
    list.insertBefore(view, list.children[place] ?? null);
  });
}
