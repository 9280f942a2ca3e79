// How texts, values and files are shown. Long ones come in pages, so that the console stays quick.

import { fill, make, note, row, stack } from "./dom.js";
import { indented, isObject, isRaw } from "./json.js";

const PAGE_CHARS = 70000; // All of the output, at the default MAX_OUTPUT_BYTES
const PAGE_ROWS = 200;
const PAGE_CELLS = 3000;
const MOST_COLUMNS = 50;
const PICTURES = ["image/png", "image/jpeg", "image/gif", "image/webp"];

/** @param {number | {rawJSON: string}} time */
export function lasting(time) {
  const seconds = Number(isRaw(time) ? time.rawJSON : time);
  return seconds < 1 ? `${Math.ceil(seconds * 1000)} ms` : `${seconds.toFixed(1)} s`;
}

/** @param {string} time */
export const dated = (time) =>
  new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" }).replace(/\p{Z}|\p{Cf}/gu, " ");
/** @param {unknown} value */
export const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));

/**
 * @param {string} unit @param {number} total @param {number} size
 * @param {(from: number, to: number) => Child} draw @param {boolean} [atEnd] Whether to begin with the last page
 */
function paged(unit, total, size, draw, atEnd) {
  if (total <= size) return draw(0, total);
  const [content, place, last] = [
    stack(),
    make("span", { className: "note", role: "status" }),
    Math.ceil(total / size) - 1,
  ];
  let page = 0;
  /** @param {number} wanted */
  const turn = (wanted) => {
    page = Math.max(0, Math.min(wanted, last));
    const [from, to] = [page * size, Math.min((page + 1) * size, total)];
    fill(content, draw(from, to));
    fill(place, `${unit} ${from + 1} to ${to} of ${total}`);
  };
  turn(atEnd ? last : 0);
  const steps = Object.entries({ First: -Infinity, Previous: -1, Next: 1, Last: Infinity });
  const buttons = steps.map(([label, step]) =>
    make("button", { className: "busy plain", type: "button", onclick: () => turn(page + step) }, label),
  );
  return stack(content, row(place, buttons));
}

/** @param {string | null} text */
export function block(text, className = "", atEnd = false) {
  if (!text) return null;
  /** A page does not end between the halves of a surrogate pair. @param {number} index */
  const edge = (index) => (/[\udc00-\udfff]/.test(text[index] ?? "") && index ? index - 1 : index);
  /** @type {(from: number, to: number) => Child} */
  const draw = (from, to) =>
    make("pre", { className: `scrolls ${className}`, tabIndex: 0 }, text.slice(edge(from), edge(to)));
  return paged("Characters", text.length, PAGE_CHARS, draw, atEnd);
}

/** A list of objects, such as a data frame, is a table. @param {unknown} value */
export function valueView(value) {
  const rows = Array.isArray(value) && value.every(isObject) ? value : [];
  const columns = [...new Set(rows.flatMap((one) => Object.keys(one)))];
  if (!columns.length || columns.length > MOST_COLUMNS) return block(indented(value));
  /** @param {"th" | "td"} tag @param {Record<string, unknown>} one */
  const line = (tag, one) => {
    const cells = columns.map((name) => {
      const cell = Object.hasOwn(one, name) ? one[name] : "";
      return make(
        tag,
        { className: typeof cell === "number" || isRaw(cell) ? "number" : "" },
        tag === "th" ? name : asText(cell),
      );
    });
    return make("tr", {}, cells);
  };
  /** @type {(from: number, to: number) => Child} */
  const draw = (from, to) => {
    const table = make(
      "table",
      {},
      line("th", rows[0]),
      rows.slice(from, to).map((one) => line("td", one)),
    );
    return make("div", { className: "scrolls", tabIndex: 0 }, table);
  };
  return paged("Rows", rows.length, Math.min(PAGE_ROWS, Math.floor(PAGE_CELLS / columns.length)), draw);
}

/**
 * A reply holds each file's content, but a kept run has only links. The links are made relative,
 * since the Content Security Policy may not allow PUBLIC_URL's origin.
 * @param {Api.ExecuteReply | Api.PastRun} run
 */
export function filesView({ files, files_omitted, run_id }) {
  /** @param {Api.OutputFile | Api.PastFile} file */
  const fileView = (file) => {
    const url = file.url?.slice(file.url.indexOf(`/files/${run_id}/`) + 1);
    /** @param {string} type */
    const address = (type) => ("content" in file ? `data:${type};base64,${file.content}` : url);
    if (!address("")) return note(`${file.name} is not kept.`);
    const size = file.size < 1000 ? `${file.size} B` : `${Math.round(file.size / 1000)} kB`;
    return stack(
      PICTURES.includes(file.media_type) && make("img", { src: address(file.media_type), alt: file.name }),
      row(make("a", { href: address("application/octet-stream"), download: file.name }, file.name), note(size)),
    );
  };
  return [files.map(fileView), files_omitted.map((file) => note(`${file.name} was left out: ${file.reason}`))];
}

/** @param {string} stream */
export const cutNote = (stream) =>
  note(`${stream === "stdout" ? "The output" : "Standard error"} was cut at its limit (MAX_OUTPUT_BYTES).`);
