// Code with line numbers, and the difference between two versions.

import { make } from "./dom.js";

const MOST_DIFF_CELLS = 4e6; // Beyond this, the changed part is shown as removed and added whole.

/** @param {string} code */
export const codeLines = (code) => code.replace(/\r?\n$/, "").split(/\r\n|\r|\n/); // Python ends a line at each.

/**
 * Each line as [sign, text], where the sign is "-", "+" or "". It finds the longest common subsequence.
 * @param {string[]} before @param {string[]} after
 */
function diff(before, after) {
  /** @param {string} sign @param {string[]} lines */
  const signed = (sign, lines) => lines.map((line) => [sign, line]);
  const most = Math.min(before.length, after.length);
  let head = 0;
  let tail = 0;
  while (head < most && before[head] === after[head]) head++;
  while (head + tail < most && before.at(-1 - tail) === after.at(-1 - tail)) tail++;
  const [old, now] = [before, after].map((lines) => lines.slice(head, lines.length - tail));
  const changes = [];
  let [i, j] = [0, 0];
  if (old.length * now.length <= MOST_DIFF_CELLS) {
    // common[a][b] counts the lines that old[a:] and now[b:] share.
    const common = Array.from({ length: old.length + 1 }, () => new Uint16Array(now.length + 1));
    for (let a = old.length - 1; a >= 0; a--) {
      for (let b = now.length - 1; b >= 0; b--) {
        common[a][b] = old[a] === now[b] ? common[a + 1][b + 1] + 1 : Math.max(common[a + 1][b], common[a][b + 1]);
      }
    }
    while (i < old.length && j < now.length) {
      const sign = old[i] === now[j] ? "" : common[i + 1][j] >= common[i][j + 1] ? "-" : "+";
      changes.push([sign, sign === "-" ? old[i] : now[j]]);
      if (sign !== "+") i++;
      if (sign !== "-") j++;
    }
  }
  const rest = [...signed("-", old.slice(i)), ...signed("+", now.slice(j))];
  return [...signed("", after.slice(0, head)), ...changes, ...rest, ...signed("", after.slice(after.length - tail))];
}

/** All of `code`, with its changes marked. Lines wrap, so that none hides beyond the edge. @param {string} code */
export function codeView(code, before = code) {
  let number = 0;
  /** @param {string[]} line */
  const lineView = ([sign, text]) => {
    const line = make(sign === "-" ? "del" : sign ? "ins" : "div", {}, make("span", {}, text));
    line.dataset.margin = `${sign === "-" ? "" : ++number} ${sign || " "}`;
    return line;
  };
  return make("pre", { className: "code" }, diff(codeLines(before), codeLines(code)).map(lineView));
}
