// One kept run, at #runs/ID.

import { ask, nullIfAbsent, read, reporting } from "./api.js";
import { callView } from "./calls.js";
import { codeView } from "./code.js";
import { alert, badge, button, card, heading, link, make, note, notice, redraw, row, stack, titled } from "./dom.js";
import { openInTry } from "./editor.js";
import { indented, parse } from "./json.js";
import { byline, isLive, outcomeBadge, runKey, titleOf, unlist } from "./runs.js";
import { offerToSave } from "./save.js";
import { block, cutNote, filesView, lasting, valueView } from "./values.js";

const FRESH_LINKS_MS = 3600e3; // A run that has ended is fetched again after this, since its links expire.

/** @param {Api.PastRun} past */
function actions(past) {
  const problem = alert();
  const context = past.context_keys.length
    ? indented(Object.fromEntries(past.context_keys.map((key) => [key, null])))
    : "";
  const save = () => offerToSave({ code: past.code, called: past.tool_calls.map((call) => call.name), past });
  async function forget() {
    if (!confirm("Forget this run and its files for good?")) return;
    await ask("admin", `runs/${past.run_id}`, { method: "DELETE" });
    unlist(past.run_id);
    location.replace("#runs");
  }
  const buttons = row(
    past.program && link(`programs/${past.program}`, "Open the program"),
    past.code &&
      !past.cut.includes("code") && [
        button("busy plain", "Open in Try", () => openInTry({ code: past.code, context })),
        !past.program && button("busy plain", "Save as a program", () => reporting(problem, save)),
      ],
    !isLive(past) && button("bad plain last", "Forget", () => reporting(problem, forget)),
  );
  return [buttons, problem];
}

/** @param {Api.PastRun} past */
function titleView(past) {
  const problem = alert();
  const stop = () => ask("admin", "stop", { json: { request_id: past.request_id } });
  return [
    row(
      heading(titleOf(past)),
      past.dry_run && badge("busy", "dry run"),
      outcomeBadge(past),
      isLive(past) && button("bad outline", "Stop", () => reporting(problem, stop)),
    ),
    problem,
  ];
}

/** @param {Api.PastRun} past */
function runView(past) {
  const result = !["", "null"].includes(past.result) && past.result;
  const calls = titled(
    "Tool calls",
    past.tool_calls.map((call) => callView(call)),
  );
  const wrote = past.tool_calls.some((call) => call.effect === "write");
  return [
    byline(past),
    past.outcome === "waiting" && notice("warn", "A call waits for you. ", link("approvals", "Open Approvals")),
    past.outcome === "interrupted" && notice("warn", "The service stopped during this run."),
    past.outcome === "abandoned" && notice("quiet", "It was stopped, or its caller hung up, before the end."),
    past.dry_run && notice("busy", "This was a dry run. Nothing was changed."),
    past.notes.map((text) => notice("warn", text)),
    card(
      titled("Why it was refused", block(past.refusal, "bad")),
      titled("Error", block(past.error, "bad")),
      wrote && calls,
      titled("Result", result && (past.cut.includes("result") ? block(result) : keptValue(result))),
      titled("Files", filesView(past)),
      !wrote && calls,
      titled("Output", block(past.stdout)),
      titled("Standard error", block(past.stderr)),
      past.truncated.map(cutNote),
      titled("Code", past.code && make("div", { className: "scrolls", tabIndex: 0 }, codeView(past.code))),
      past.context_keys.length && note(`Its context is not kept. It had ${past.context_keys.join(", ")}.`),
      actions(past),
    ),
    note(!isLive(past) && `${lasting(past.seconds)} · `, `Run ${past.run_id} · Request ${past.request_id}`),
  ];
}

/** A result in which a number was masked is no longer JSON. @param {string} text */
function keptValue(text) {
  try {
    return valueView(parse(text));
  } catch {
    return block(text);
  }
}

/** @param {string} id @returns {Page} */
export function runScreen(id) {
  const [title, view] = [stack(), stack()];
  let nextFetch = 0;
  async function refresh() {
    if (Date.now() < nextFetch) return;
    /** @type {Api.PastRun | null} */
    const past = await read("admin", `runs/${id}`).catch(nullIfAbsent);
    // An approved call can outlive its run.
    if (past && !isLive(past) && past.tool_calls.every((call) => call.ended)) nextFetch = Date.now() + FRESH_LINKS_MS;
    const gone = notice("quiet", "This run is not kept. It may have expired, or been forgotten.");
    // The title is drawn apart, so that new output does not take Stop from under a finger.
    redraw(title, past?.outcome, () => (past ? titleView(past) : heading("No such run")));
    redraw(view, past && [runKey(past), past.stdout, past.stderr, nextFetch], () => (past ? runView(past) : gone));
  }
  return { view: [row(link("runs", "‹ All runs")), title, view], refresh, seconds: 1 };
}
