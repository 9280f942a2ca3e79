// One version of a program: every field that its hash covers, with the changes from the active version marked.

import { codeView } from "./code.js";
import { badge, folded, make, note, row, titled } from "./dom.js";
import { indented } from "./json.js";
import { dated } from "./values.js";

/** What `PUT` takes to save the version again. @param {Api.ProgramVersion} version */
export function contentOf({ code, description, input, tools, when, allow, sensor }) {
  return { code, description, input, tools, when, allow, sensor };
}

/** @param {Api.ProgramVersion} version */
const takesArguments = ({ input }) => JSON.stringify(input) !== '{"type":"object","additionalProperties":false}';

/** @param {string[]} lines @param {string[]} before */
function linesView(lines, before) {
  const now = lines.map((line) => make("li", {}, line, !before.includes(line) && [" ", badge("warn", "new")]));
  const dropped = before.filter((line) => !lines.includes(line)).map((line) => make("li", {}, make("del", {}, line)));
  return now.length + dropped.length > 0 && make("ul", {}, now, dropped);
}

/** What the version does with nobody at hand. @param {Api.ProgramVersion} version */
export function unattendedView(version, active = version) {
  const [when, activeWhen] = [version, active].map(({ when_text }) => when_text?.split("\n") ?? []);
  return [
    titled(
      "When it runs",
      linesView(when, activeWhen),
      !version.when?.length && make("p", {}, "Only when someone runs it."),
    ),
    titled("What it may use without asking you", linesView(version.allow_text, active.allow_text)),
  ];
}

/** @param {Api.ProgramVersion} version @param {boolean} [isProposal] */
export function versionView(version, active = version, isProposal) {
  /** @param {string} name */
  const toolBadge = (name) => {
    const writes = version.writes.includes(name);
    return badge(writes ? "warn" : "quiet", name, writes && " · writes", !active.tools.includes(name) && " · new");
  };
  const dropped = active.tools.filter((name) => !version.tools.includes(name)).map((name) => make("del", {}, name));
  /** @param {string} title @param {"input" | "when" | "sensor"} field */
  const exactly = (title, field) => {
    const [now, before] = [version, active].map((one) => indented(one[field]));
    const open =
      now !== before || Boolean(isProposal && (field === "input" ? version.input.properties : field === "sensor"));
    return (version[field] || active[field]) && Object.assign(folded(title, codeView(now, before)), { open });
  };
  return [
    version.description !== active.description && make("del", {}, active.description),
    make("p", {}, version.description),
    note(`By ${version.by} · ${dated(version.time)} · ${version.sha256.slice(0, 12)}`),
    unattendedView(version, active),
    titled("Tools that it may call", row(version.tools.length ? version.tools.map(toolBadge) : note("None"), dropped)),
    titled(
      version.code === active.code ? "Code" : "Code, against the active version",
      codeView(version.code, active.code),
    ),
    make(
      "div",
      {},
      exactly("The triggers as written", "when"),
      [version, active].some(takesArguments) && exactly("The schema of its arguments", "input"),
      exactly("Its sensor in Home Assistant", "sensor"),
    ),
  ];
}
