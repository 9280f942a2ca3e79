// How a tool call is shown. Each word comes from a fact that the service states.

import { badge, code, make, note, row, stack, titled } from "./dom.js";
import { indented, isObject } from "./json.js";
import { asText, block, lasting } from "./values.js";

const MOST_LINE_CHARS = 300;
/** @type {Record<Call["state"], [Tone, string]>} */
const STATES = {
  new: ["busy", "being checked"],
  checked: ["busy", "not sent yet"],
  asked: ["warn", "waits for approval"],
  approved: ["busy", "being sent"],
  sent: ["busy", "being sent"],
  answered: ["good", "answered"],
  failed: ["bad", "failed"],
  refused: ["bad", "refused"],
  planned: ["quiet", "planned"],
  denied: ["quiet", "denied"],
  expired: ["quiet", "expired"],
  withdrawn: ["quiet", "withdrawn"],
  cancelled: ["quiet", "cancelled"],
  unknown: ["bad", "end unknown"],
};

/** @param {Call} call */
export const isSentWrite = (call) => call.effect === "write" && call.sent;

/** @param {Call} call @returns {[Tone, string]} */
export function stateOf(call) {
  if (call.effect !== "write" || call.state !== "answered") return STATES[call.state];
  return call.changes.some((change) => change.confirmed === false) ? ["warn", "sent, not confirmed"] : ["good", "sent"];
}

/** Arguments in one line, for a list, without the empty ones. @param {Record<string, unknown>} given */
export function argumentsLine(given) {
  /** @type {(value: unknown) => string} */
  const plain = (value) => {
    if (Array.isArray(value)) return value.map(plain).join(", ");
    if (!isObject(value)) return asText(value);
    const pairs = Object.entries(value).map(([name, one]) => [name, plain(one)]);
    return pairs.flatMap(([name, text]) => (text ? `${name}: ${text}` : [])).join(" · ");
  };
  const text = plain(given);
  return text && note(text.length > MOST_LINE_CHARS ? `${text.slice(0, MOST_LINE_CHARS)}…` : text);
}

/** @param {Api.Change} change @param {boolean} [brief] Leaves out the attributes of a new state */
function changeView({ entity_id, before, after, attributes, confirmed }, brief) {
  /** @param {unknown} value */
  const shown = (value) => (value === null ? "none" : asText(value));
  const state =
    before === after ? `still ${shown(after)}` : `${shown(before)} → ${after === null ? "not known" : shown(after)}`;
  const more = Object.entries(attributes).map(([name, pair]) => `${name} ${pair.map(shown).join(" → ")}`);
  const doubt = confirmed === false && badge("warn", "not confirmed");
  return make(
    "div",
    { className: "row change" },
    code(entity_id),
    make("b", {}, state),
    doubt,
    more.length && !(brief && before !== after) && note(more.join(" · ")),
  );
}

/** @param {Call} call @param {boolean} [brief] Leaves out the time, and arguments that the changes stand for */
export function callView(call, brief) {
  const isOpenWrite = call.effect === "write" && call.ended && call.state !== "answered";
  const hasChanged = call.changes.some((one) => one.before !== one.after || Object.keys(one.attributes).length);
  const facts = [
    isOpenWrite && (call.sent ? "It may have happened" : "Nothing was sent"),
    call.approval === "approved" && "Approved",
    !brief && call.ended && lasting(call.time),
  ];
  return make(
    "div",
    { className: "call" },
    row(code(call.name), badge(...stateOf(call)), note(facts.filter(Boolean).join(" · "))),
    call.changes.map((change) => changeView(change, brief)),
    call.changes_omitted && note(`And ${call.changes_omitted} more entities`),
    call.arguments &&
      (brief
        ? !hasChanged && argumentsLine(call.arguments)
        : make("code", { className: "note" }, JSON.stringify(call.arguments))),
    call.error && make("span", { className: "cause" }, call.error),
  );
}

/** @param {Api.PlannedCall[]} planned */
export function planView(planned) {
  /** @param {Api.PlannedCall} write */
  const writeView = (write) =>
    stack(
      row(code(write.name), write.needs_approval ? badge("warn", "needs approval") : badge("quiet", "without asking")),
      write.why && note(write.why),
      block(indented(write.arguments)),
    );
  return titled("It would send", planned.length ? planned.map(writeView) : note("No write."));
}
