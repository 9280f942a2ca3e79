// One run as it happens. Try and Programs each have a Result, which outlives a reload.

import { ask, nullIfAbsent, pause, read, saved } from "./api.js";
import { callView, isSentWrite, planView } from "./calls.js";
import {
  alert,
  badge,
  button,
  heading,
  keepInStep,
  link,
  make,
  note,
  notice,
  redraw,
  row,
  say,
  stack,
  titled,
} from "./dom.js";
import { Refusal, keep, kept, parse } from "./json.js";
import { isLive } from "./runs.js";
import { hold } from "./steady.js";
import { block, cutNote, filesView, lasting, valueView } from "./values.js";

const DRAW_MS = 200; // Events are drawn in batches, so that Stop works during a flood of output.
const MOST_KEPT_CHARS = 1e6;

/**
 * @typedef {object} Seen What the page has seen of a run
 * @property {string} id The request's
 * @property {string} of What was run
 * @property {string[]} writes The tools through which it may change the house
 * @property {"running" | "replied" | "refused" | "stopped" | "lost" | "too large"} stage
 * @property {Record<string, string>} output By stream
 * @property {string[]} cut
 * @property {Record<number, Call>} calls
 * @property {Api.ExecuteReply} [reply]
 * @property {string} [refusal]
 * @property {{id: string, live: boolean}} [record] The kept run, once it has been looked up
 */

/** @param {Response} reply */
async function* eventsOf(reply) {
  const reader = /** @type {ReadableStream} */ (reply.body).pipeThrough(new TextDecoderStream()).getReader();
  let begun = "";
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    const lines = piece.value.split("\n");
    lines[0] = begun + lines[0];
    begun = lines.pop() ?? "";
    yield* lines.map(parse);
  }
}

/** Hanging up does not end a program that has written. @param {TokenKind} kind @param {string} request_id */
const stopped = (kind, request_id) =>
  ask(kind, "stop", { json: { request_id } }).then(
    () => /** @type {const} */ ("stopped"),
    () => /** @type {const} */ ("lost"),
  );

/** What to say of a run whose reply did not come. @param {Seen} seen */
function brokenOff({ stage, writes, record, calls }) {
  const lost = stage === "lost" && "The page was reloaded, or lost its connection, before the run ended. ";
  if (!writes.length) return lost && notice("warn", lost);
  if (!record) {
    return notice(
      "warn",
      lost,
      `It may have changed the house through ${writes.join(", ")}. Look under Runs before you run it again.`,
    );
  }
  const wrote = Object.values(calls).some(isSentWrite);
  const end = record.live
    ? "It has not ended yet. "
    : wrote
      ? "Before it ended, it sent the writes below. "
      : "It sent no write. ";
  return notice(wrote || record.live ? "warn" : "quiet", lost, end, link(`runs/${record.id}`, "Open the run"));
}

/** @param {Api.ExecuteReply} reply */
function replyNotices({ error, traceback, notes, dry_run, planned }) {
  return [
    !traceback?.includes(error ?? "") && block(error, "bad"),
    block(traceback, "bad end"),
    notes.map((text) => notice("warn", text)),
    dry_run && [notice("busy", "This was a dry run. Nothing was changed."), planView(planned)],
  ];
}

export class Result {
  /** @type {AbortController | undefined} */
  running;
  /** @type {Seen | null} */
  seen;
  stop = button("quiet outline", "Stop", () => this.running?.abort());
  #verdict = make("span", { className: "row verdict", role: "status" });
  #problem = alert();
  // An error comes first, and output and calls scroll in boxes, so that nothing pushes it out of sight.
  #parts = { top: stack(), asked: stack(), stdout: stack(), stderr: stack(), cuts: stack(), end: stack() };
  #calls = make("div", { className: "stack scrolls", tabIndex: 0 });
  #callsPart = stack(titled("Tool calls", this.#calls));
  view = make("div", { className: "stack result" });
  #timer = 0;

  /** @param {string} key Under which it is kept @param {(call: Call, seen: Seen) => string | false} [advise] */
  constructor(key, advise = () => false) {
    this.key = key;
    this.advise = advise;
    this.seen = kept(key);
    const { top, asked, stdout, stderr, cuts, end } = this.#parts;
    const title = row(heading("Result"), this.#verdict);
    this.view.append(title, this.#problem, top, asked, stdout, stderr, cuts, this.#callsPart, end);
    if (this.seen?.stage === "running") this.seen.stage = "lost";
    if (this.seen && ["lost", "stopped"].includes(this.seen.stage)) this.#lookUp(this.seen);
    this.#draw();
    addEventListener("keydown", (event) => {
      if (event.key === "Escape" && !document.querySelector("dialog[open]") && this.view.offsetParent)
        this.running?.abort();
    });
  }

  /**
   * Sends the request that `json` makes, and shows its events. `starters` are disabled meanwhile.
   * @param {TokenKind} kind @param {string} path
   * @param {{of?: string, json: () => object, writes: string[], starters: Element[]}} run
   */
  async follow(kind, path, { of = "", json, writes, starters }) {
    const { signal } = (this.running = new AbortController());
    const id = `console-${crypto.getRandomValues(new BigUint64Array(1))[0].toString(16)}`;
    /** @type {Seen} */
    const seen = { id, of, writes, stage: "running", output: { stdout: "", stderr: "" }, cut: [], calls: {} };
    this.seen = seen;
    for (const starter of starters) starter.ariaDisabled = "true";
    this.#draw();
    try {
      const headers = { Accept: "application/x-ndjson", "X-Request-ID": id };
      for await (const event of eventsOf(await ask(kind, `${path}?calls`, { json: await json(), headers, signal }))) {
        if (event.type === "output") seen.output[event.stream] += event.text;
        if (event.cut) seen.cut.push(event.stream);
        if (event.type === "call") seen.calls[event.number] = event;
        if (event.type === "reply") seen.reply = event;
        this.#timer ||= setTimeout(() => this.#draw(), DRAW_MS);
      }
    } catch (error) {
      if (error instanceof Refusal) seen.refusal = error.message;
    }
    seen.stage = seen.reply ? "replied" : seen.refusal ? "refused" : signal.aborted ? await stopped(kind, id) : "lost";
    this.running = undefined;
    if (!seen.reply && !seen.refusal) this.#lookUp(seen);
    // A quick run can end between the taps of a double tap, and the second must not repeat its writes.
    for (const starter of starters) writes.length ? hold(starter) : (starter.ariaDisabled = null);
    this.#draw();
    return seen;
  }

  /** The stream broke off, so only the service's record can say what the run sent. @param {Seen} seen */
  async #lookUp(seen) {
    for (const [number, call] of Object.entries(seen.calls)) {
      const sent = seen.writes.includes(call.name);
      if (!call.ended) seen.calls[Number(number)] = { ...call, state: "unknown", ended: "unknown", sent };
    }
    while (saved("admin") && seen.writes.length && seen === this.seen && seen.record?.live !== false) {
      await pause(1000);
      /** @type {Api.PastRun[] | null | undefined} */
      const runs = await read("admin", `runs?request_id=${seen.id}`)
        .catch(nullIfAbsent)
        .catch(() => undefined);
      if (runs === undefined) continue;
      if (!runs?.length) return;
      Object.assign(seen, { calls: { ...runs[0].tool_calls }, record: { id: runs[0].run_id, live: isLive(runs[0]) } });
      this.#draw();
    }
  }

  #draw() {
    clearTimeout(this.#timer);
    this.#timer = 0;
    this.stop.ariaDisabled = this.running ? null : "true";
    const { seen } = this;
    const parts = this.#parts;
    const calls = Object.values(seen?.calls ?? {});
    this.#callsPart.hidden = !calls.length;
    if (!seen) return redraw(parts.top, null, () => note("What the code prints and returns will show here."));
    const { id, stage, reply } = seen;
    const advice = [...new Set(calls.map((call) => this.advise(call, seen)))];
    const asked = calls.filter((call) => call.state === "asked").map((call) => call.name);
    say(this.#problem, seen.refusal);
    redraw(this.#verdict, [id, stage], () => [
      stage === "running" && badge("busy", "running"),
      stage === "stopped" && badge("quiet", "stopped"),
      reply && [note(lasting(reply.execution_time)), reply.dry_run && badge("busy", "dry run")],
      reply && badge(reply.success ? "good" : "bad", reply.error_kind ?? "success"),
    ]);
    redraw(parts.top, [id, stage, seen.record, advice], () => [
      (stage === "stopped" || stage === "lost") && brokenOff(seen),
      stage === "too large" &&
        notice("quiet", "The run ended, but its result was too large to outlive the reload. Look under Runs."),
      advice.map((text) => text && notice("warn", text)),
      reply && replyNotices(reply),
    ]);
    redraw(
      parts.asked,
      asked,
      () =>
        asked.length &&
        notice("warn", `${asked.join(", ")} waits for the owner. `, link("approvals", "Open Approvals")),
    );
    for (const stream of /** @type {const} */ (["stdout", "stderr"])) {
      const old = parts[stream].querySelector("pre");
      const readingAt = old && old.scrollHeight - old.scrollTop - old.clientHeight > 30 ? old.scrollTop : Infinity;
      const [title, text] = [stream === "stdout" ? "Output" : "Standard error", seen.output[stream]];
      redraw(parts[stream], [id, text.length], () => titled(title, block(text, stream, true)));
      const pane = parts[stream].querySelector("pre");
      pane?.scrollTo(0, Math.min(readingAt, pane.scrollHeight));
    }
    redraw(parts.cuts, seen.cut, () => seen.cut.map(cutNote));
    keepInStep(this.#calls, calls, (call) => callView(call));
    redraw(
      parts.end,
      [id, stage],
      () =>
        reply && [
          titled("Value", reply.return_value !== null && valueView(reply.return_value)),
          titled("Files", filesView(reply)),
        ],
    );
    const traceback = parts.top.querySelector(".end");
    traceback?.scrollTo(0, traceback.scrollHeight);
    if (!keep(this.key, seen, MOST_KEPT_CHARS)) {
      const bare = {
        ...seen,
        output: { stdout: "", stderr: "" },
        reply: undefined,
        stage: reply ? "too large" : stage,
      };
      keep(this.key, bare, MOST_KEPT_CHARS) || keep(this.key, { ...bare, calls: {} });
    }
  }
}
