// What every screen uses. The console's scripts are joined into one module, and this is the first.

const $ = (id) => document.getElementById(id);
const PATIENCE_MS = 10000;
const MOST_ROWS = 200;
const screens = {}; // By name: what to do when each is opened
const TOKEN_NAMES = { token: "caller’s token", admin: "ADMIN_TOKEN" };

// The only way in which anything gets into the page. A string among the children becomes text.
function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat().filter((child) => child));
  return element;
}

function say(element, text) {
  element.hidden = !text;
  if (element.textContent !== (text ?? "")) element.textContent = text ?? "";
}

class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

const saved = (kind) => sessionStorage.getItem(kind) ?? localStorage.getItem(kind) ?? "";
const refused = new Set(); // Kinds of token that need not be tried again until they are changed

async function ask(kind, path, options = {}) {
  const name = TOKEN_NAMES[kind];
  if (!saved(kind)) throw new Refusal(`This needs the ${name}. Enter it under Tokens.`, 401);
  const wrong = new Refusal(`The ${name} is wrong. Change it under Tokens.`, 401);
  if (refused.has(kind) || /[^!-~]/.test(saved(kind))) throw wrong;
  const reply = await fetch(path, {
    signal: AbortSignal.timeout(PATIENCE_MS),
    ...options,
    headers: { ...options.headers, "X-Executor-Token": saved(kind) },
  });
  if (reply.ok) return reply;
  if (reply.status === 401) {
    refused.add(kind);
    throw wrong;
  }
  const { detail } = await reply.json();
  throw new Refusal(detail.map?.((one) => one.msg).join("; ") ?? detail, reply.status);
}

const explain = (error) => (error instanceof Refusal ? error.message : "The service does not answer.");

// A number stays as it was written, where a double would change it and the browser can keep it.
function parse(text) {
  return JSON.parse(text, (_key, value, read) =>
    typeof value === "number" && read && read.source !== String(value) ? JSON.rawJSON(read.source) : value,
  );
}

const isRaw = (value) => JSON.isRawJSON?.(value);
const numberOf = (value) => Number(isRaw(value) ? value.rawJSON : value);

// JSON, with an escape for each character that could hide or move its neighbours.
function visible(value, indent) {
  const escape = (unit) => "\\u" + unit.charCodeAt(0).toString(16).padStart(4, "0");
  return JSON.stringify(value, null, indent).replace(/(?![ \n])[\p{C}\p{Z}]/gu, (found) =>
    found.split("").map(escape).join(""),
  );
}

function lasting(time) {
  const seconds = numberOf(time);
  return seconds < 1 ? `${Math.ceil(seconds * 1000)} ms` : `${seconds.toFixed(1)} s`;
}

const badge = (tone, text) => make("span", { className: `badge ${tone}` }, text);
const note = (text) => make("span", { className: "note" }, text);
const block = (text, className = "") => text && make("pre", { className }, text);

function callView(call) {
  return make(
    "p",
    { className: "row call" },
    make("code", {}, call.name),
    call.approval && badge(call.approval === "approved" ? "good" : "bad", call.approval),
    badge(call.outcome === "ok" ? "good" : "bad", call.outcome),
    note(lasting(call.time)),
    call.arguments && make("code", { className: "note" }, visible(call.arguments)),
  );
}

// A data frame arrives as a list of objects.
function valueView(value) {
  const isRow = (row) => row && typeof row === "object" && !Array.isArray(row) && !isRaw(row);
  if (!Array.isArray(value) || !value.length || !value.every(isRow)) {
    return make("pre", { className: "scrolls", tabIndex: 0 }, JSON.stringify(value, null, 2));
  }
  const rows = value.slice(0, MOST_ROWS).map((row) => new Map(Object.entries(row)));
  const columns = [...new Set(rows.flatMap((row) => [...row.keys()]))];
  const kind = (item) => ({ className: typeof item === "number" || isRaw(item) ? "number" : "" });
  const cell = (item) => make("td", kind(item), typeof item === "string" ? item : JSON.stringify(item));
  const table = make(
    "table",
    {},
    make("tr", {}, columns.map((name) => make("th", kind(rows[0].get(name)), name))),
    rows.map((row) => make("tr", {}, columns.map((name) => cell(row.get(name))))),
  );
  const more = value.length > MOST_ROWS && note(`The first ${MOST_ROWS} of ${value.length} rows`);
  return make("div", {}, make("div", { className: "scrolls", tabIndex: 0 }, table), more);
}

// Adds and removes only what has changed, so that the rest keeps its focus and stays open.
function keepInStep(list, items, keyOf, viewOf) {
  const wanted = new Set(items.map(keyOf));
  const present = new Map([...list.children].map((child) => [child.dataset.key, child]));
  for (const [key, child] of present) if (!wanted.has(key)) child.remove();
  items.forEach((item, place) => {
    if (present.has(keyOf(item))) return;
    const view = viewOf(item);
    view.dataset.key = keyOf(item);
    list.insertBefore(view, list.children[place] ?? null);
  });
}
