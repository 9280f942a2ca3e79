// Runs: what ran, newest first. The filter is part of the address, so Back and a reload keep it.

import { ask, nullIfAbsent, read, reporting } from "./api.js";
import { stateOf } from "./calls.js";
import { codeLines } from "./code.js";
import {
  alert,
  badge,
  button,
  code,
  heading,
  headline,
  item,
  keepInStep,
  list,
  make,
  note,
  notice,
  row,
  say,
} from "./dom.js";
import { parse } from "./json.js";
import { dated } from "./values.js";

const RUNS_IN_A_PAGE = 25;
/** @type {Record<string, [Tone, string]>} Any other outcome is a failure. */
const OUTCOMES = {
  queued: ["busy", "queued"],
  waiting: ["warn", "waits for approval"],
  running: ["busy", "running"],
  success: ["good", "success"],
  refused: ["quiet", "refused"],
  abandoned: ["quiet", "abandoned"],
};
// The list outlives the screen, so that Back from a run finds the same rows. Each filter gets a new object.
let listed = { filter: "", runs: /** @type {Api.PastRun[]} */ ([]), more: false };

/** @param {{outcome: string}} past */
export const isLive = ({ outcome }) => ["queued", "waiting", "running"].includes(outcome);
/** @param {{outcome: string}} past */
export const outcomeBadge = ({ outcome }) => badge(...(OUTCOMES[outcome] ?? ["bad", outcome.replace("_", " ")]));
/** All that can change in a run's row. @param {Api.PastRun} past */
export const runKey = (past) => [past.run_id, past.outcome, past.tool_calls.map((call) => call.state)];
/** @param {string} id */
export const unlist = (id) => void (listed.runs = listed.runs.filter((past) => past.run_id !== id));

/** @param {Api.PastRun} past */
export function titleOf(past) {
  const lines = codeLines(past.code).filter((line) => line.trim());
  const first = lines.find((line) => !/^(import|from) /.test(line)) ?? lines[0] ?? "No code";
  return [past.program, past.purpose].filter(Boolean).join(" · ").slice(0, 300) || code(first.slice(0, 300));
}

/** @param {Api.PastRun} past */
export const byline = (past) => note(`${dated(past.time)} · ${past.caller}`);

/** @param {Api.PastRun} past */
export function runRow(past) {
  const tools = past.tool_calls.map((call) => {
    const [tone, state] = stateOf(call);
    return call.effect === "write"
      ? /** @type {const} */ ([`${call.name} · ${state}`, tone])
      : /** @type {const} */ ([call.name, "quiet"]);
  });
  const title = headline(titleOf(past), past.dry_run && badge("busy", "dry run"), outcomeBadge(past));
  return item(
    `runs/${past.run_id}`,
    title,
    row(
      byline(past),
      [...new Map(tools)].map(([text, tone]) => make("span", { className: `tag ${tone}` }, text)),
    ),
  );
}

/** @param {string} query @returns {Promise<{runs: Api.PastRun[], more: boolean}>} */
export async function fetchRuns(query, limit = RUNS_IN_A_PAGE) {
  const reply = await ask("admin", `runs?limit=${limit}&${query}`);
  return { runs: parse(await reply.text()), more: reply.headers.has("Link") };
}

/** @param {URLSearchParams} query @returns {Page} */
export function runsScreen(query) {
  const text = make("input", {
    type: "search",
    ariaLabel: "Search",
    placeholder: "Search the runs",
    autocapitalize: "off",
  });
  const changes = make("input", { type: "checkbox", checked: query.get("effect") === "sent" });
  const [rows, problem, none] = [list(), alert(), Object.assign(notice("quiet"), { hidden: true, role: "status" })];
  const newest = button("busy outline", "Show the newest runs", () => restart(listed.filter));
  const older = button("busy outline", "Show older runs", () => reporting(problem, addOlder));
  const program = query.get("program");
  let typing = 0;

  function draw() {
    keepInStep(rows, listed.runs, runRow, runKey);
    older.hidden = !listed.more;
  }

  /** @param {string} filter */
  function restart(filter) {
    listed = { filter, runs: [], more: false };
    newest.hidden = true;
    return reporting(problem, refresh);
  }

  async function addOlder() {
    const asked = listed;
    const page = await fetchRuns(`${asked.filter}&before=${encodeURIComponent(asked.runs.at(-1)?.run_id ?? "")}`);
    const [count, known] = [asked.runs.length, new Set(asked.runs.map((past) => past.run_id))];
    Object.assign(asked, {
      runs: [...asked.runs, ...page.runs.filter((past) => !known.has(past.run_id))],
      more: page.more,
    });
    draw();
    rows.querySelectorAll("a")[count]?.focus();
  }

  async function refresh() {
    const asked = listed;
    const page = await fetchRuns(asked.filter);
    const joint = asked.runs.findIndex((past) => past.run_id === page.runs.at(-1)?.run_id);
    // Where more than a page has come since the last poll, adding it would leave a gap in the list.
    const gap = page.more && joint < 0 && asked.runs.length > RUNS_IN_A_PAGE;
    const rest = gap ? asked.runs : page.more && joint >= 0 ? asked.runs.slice(joint + 1) : [];
    Object.assign(asked, { runs: gap ? rest : [...page.runs, ...rest], more: rest.length ? asked.more : page.more });
    for (const past of rest.filter(isLive)) {
      const now = await read("admin", `runs/${past.run_id}`).catch(nullIfAbsent);
      asked.runs = asked.runs.flatMap((one) => (one === past ? (now ?? []) : one));
    }
    if (asked !== listed) return;
    newest.hidden = !gap;
    say(none, listed.runs.length ? "" : listed.filter ? "No run matches." : "No code has run yet.");
    draw();
  }

  function filterNow() {
    const given = Object.entries({
      q: text.value.trim(),
      effect: changes.checked ? "sent" : "",
      program: program ?? "",
    });
    return String(new URLSearchParams(given.filter(([, value]) => value)));
  }

  const form = make(
    "form",
    { className: "row search", role: "search" },
    text,
    make("label", { className: "choice" }, changes, "Changes to the house"),
  );
  form.onsubmit = (event) => event.preventDefault();
  form.oninput = () => {
    history.replaceState(history.state, "", filterNow() ? `#runs?${filterNow()}` : "#runs");
    clearTimeout(typing);
    typing = setTimeout(() => form.isConnected && restart(filterNow()), 250);
  };
  text.value = query.get("q") ?? "";
  if (listed.filter !== filterNow()) listed = { filter: filterNow(), runs: [], more: false };
  newest.hidden = true;
  draw();
  return {
    view: [heading(program ? `Runs of ${program}` : "Runs"), form, newest, none, rows, problem, older],
    refresh,
  };
}
