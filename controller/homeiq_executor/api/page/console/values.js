// How values, code, tool calls and files are shown. All of them may come from hostile code.

const MOST_ROWS = 200;
const PICTURES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
// Characters that draw nothing, or move their neighbours. display.py escapes the same set.
const INVISIBLE =
  /(?![ \n])[\p{C}\p{Z}\p{DI}\u2800\u2d7f\u303f\ufffc\u{1107f}\u{13440}-\u{13442}\u{16fe4}\u{1bc9d}\u{1d159}]/gu;

const isRaw = (value) => JSON.isRawJSON?.(value);
const isObject = (value) => value !== null && typeof value === "object" && !Array.isArray(value) && !isRaw(value);
const numberOf = (value) => Number(isRaw(value) ? value.rawJSON : value);

// JSON.parse, but keys keep their order and numbers keep their digits.
// JavaScript sorts keys that look like integers, so each key gets a prefix while it is parsed,
// and a proxy then lists the keys in their first order.
function parse(text) {
  const prefix = (string, colon) => (colon ? `"_${string.slice(1)}` : string);
  return JSON.parse(text.replace(/"[^"\\]*(?:\\.[^"\\]*)*"(\s*:)?/g, prefix), (_key, value, parsed) => {
    if (typeof value === "number" && parsed && parsed.source !== String(value)) return JSON.rawJSON(parsed.source);
    if (!isObject(value)) return value;
    const entries = Object.entries(value).map(([key, item]) => [key.slice(1), item]);
    return new Proxy(Object.fromEntries(entries), { ownKeys: () => entries.map(([key]) => key) });
  });
}

// JSON that a person typed into the field called `name`.
function parseTyped(text, name) {
  try {
    JSON.parse(text); // Parse the unmodified text first, so that an error's position is right.
  } catch (error) {
    throw new Refusal(`${name} is not JSON: ${error.message}`);
  }
  return parse(text);
}

// The text, with a highlighted escape for each invisible character. Tabs stay, since code is indented with them.
function revealed(text) {
  const escape = (unit) => "\\u" + unit.charCodeAt(0).toString(16).padStart(4, "0");
  const marked = (run) => make("mark", { title: "Invisible characters" }, run.split("").map(escape).join(""));
  const parts = text.split(new RegExp(`((?:(?!\\t)${INVISIBLE.source})+)`, "u"));
  return parts.map((part, place) => (place % 2 ? marked(part) : part));
}

const visible = (value, indent) => revealed(JSON.stringify(value, null, indent));

function lasting(time) {
  const seconds = numberOf(time);
  return seconds < 1 ? `${Math.ceil(seconds * 1000)} ms` : `${seconds.toFixed(1)} s`;
}

const dated = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

function callView(call, dryRun) {
  const writes = call.effect === "write";
  const unsure = writes && ["error", "cancelled"].includes(call.outcome) && call.ended !== "cancelled";
  const planned = dryRun && writes && call.outcome === "refused" && !call.error;
  return make(
    "div",
    { className: "row call" },
    make("code", {}, revealed(call.name)),
    writes && badge("warn", "write"),
    call.approval && badge(call.approval === "approved" ? "good" : "bad", call.approval),
    planned ? badge("quiet", "not sent") : badge(call.outcome === "ok" ? "good" : "bad", call.outcome),
    note(lasting(call.time), unsure && " · It may still have happened."),
    call.arguments && make("code", { className: "note whole" }, visible(call.arguments)),
    call.error && make("span", { className: "cause whole" }, call.error),
  );
}

function planView(planned) {
  const writeView = (write) =>
    stack(
      row(make("code", {}, write.name), write.needs_approval && badge("busy", "needs approval")),
      write.why && note(revealed(write.why)),
      block(visible(write.arguments, 2)),
    );
  return titled("It would send", planned.length ? planned.map(writeView) : note("No write."));
}

const notesView = (notes) => notes.map((text) => notice("warn", revealed(text)));

// A data frame arrives as a list of objects.
function valueView(value) {
  if (!Array.isArray(value) || !value.length || !value.every(isObject)) return block(JSON.stringify(value, null, 2));
  const rows = value.slice(0, MOST_ROWS).map((item) => new Map(Object.entries(item)));
  const columns = [...new Set(rows.flatMap((cells) => [...cells.keys()]))];
  const kind = (item) => ({ className: typeof item === "number" || isRaw(item) ? "number" : "" });
  const cell = (item) => make("td", kind(item), typeof item === "string" ? item : JSON.stringify(item));
  const table = make(
    "table",
    {},
    make(
      "tr",
      {},
      columns.map((name) => make("th", kind(rows[0].get(name)), name)),
    ),
    rows.map((cells) =>
      make(
        "tr",
        {},
        columns.map((name) => cell(cells.get(name))),
      ),
    ),
  );
  const more = value.length > MOST_ROWS && note(`The first ${MOST_ROWS} of ${value.length} rows`);
  return make("div", {}, make("div", { className: "scrolls", tabIndex: 0 }, table), more);
}

// A reply holds each file's content, but a stored run has only links. The links are made relative,
// since the Content Security Policy may not allow PUBLIC_URL's origin.
function filesView({ files, files_omitted, run_id }) {
  const fileView = (file) => {
    const link = file.url?.slice(file.url.indexOf(`/files/${run_id}/`) + 1);
    const address = (type) => (file.content === undefined ? link : `data:${type};base64,${file.content}`);
    if (!address("")) return note(revealed(file.name), " is not kept.");
    const size = file.size < 1000 ? `${file.size} B` : `${Math.round(file.size / 1000)} kB`;
    const download = { href: address("application/octet-stream"), download: file.name };
    return stack(
      PICTURES.includes(file.media_type) && make("img", { src: address(file.media_type), alt: file.name }),
      row(make("a", download, revealed(file.name)), note(size)),
    );
  };
  return [files.map(fileView), files_omitted.map((file) => note(`${file.name} was left out: ${file.reason}`))];
}
