// One program, at #programs/NAME.
//
// A poll never replaces a version that is on the screen, and each decision carries the hash and the
// writes that were shown. So the owner cannot approve or run what they did not have in front of them.

import { ask, bestToken, explain, nullIfAbsent, read } from "./api.js";
import {
  alert,
  button,
  card,
  fill,
  folded,
  heading,
  link,
  list,
  make,
  note,
  notice,
  redraw,
  row,
  say,
  stack,
  titled,
} from "./dom.js";
import { openInTry } from "./editor.js";
import { indented, keep, kept, parseTyped } from "./json.js";
import { programKey, statusBadges, troubleOf, troubleTone } from "./programs.js";
import { Result } from "./result.js";
import { fetchRuns, runKey, runRow } from "./runs.js";
import { argumentsForm, parametersOf } from "./schema.js";
import { goTo, guarded } from "./steady.js";
import { block, dated } from "./values.js";
import { contentOf, versionView } from "./version.js";

/** @typedef {(className: string, label: string, path: string, options: Parameters<typeof ask>[2], question?: string) => HTMLElement} Decision */

const result = new Result("program-result"); // It moves to whichever form started the run.
result.view.firstElementChild?.append(result.stop);

/** @param {string} name @param {Api.ProgramVersion} version @param {boolean} mayRun */
function runForm(name, version, mayRun) {
  const of = `${name} ${version.sha256} ${mayRun}`;
  const fields = argumentsForm(version.input, `arguments ${name} ${mayRun}`);
  const value = kept(`trigger ${of}`) ?? indented(version.sample_trigger);
  const trigger = make("textarea", { ariaLabel: "The trigger to try", rows: 7, spellcheck: false, value });
  trigger.oninput = () => keep(`trigger ${of}`, trigger.value);
  const busy = alert();
  /** @param {boolean} dry_run */
  async function start(dry_run) {
    say(busy, result.running && `${result.seen?.of.split(" ")[0]} is still running. Wait for it, or stop it.`);
    if (result.running || !form.reportValidity()) return;
    const tried = () => (dry_run && version.sample_trigger ? parseTyped(trigger.value, "The trigger") : undefined);
    const json = () => ({ sha256: version.sha256, arguments: fields.read(), dry_run, trigger: tried() });
    const path = `programs/${name}/${bestToken() === "admin" ? "try" : "run"}`;
    form.after(result.view);
    const following = result.follow(bestToken(), path, { of, json, writes: dry_run ? [] : version.writes, starters });
    result.view.scrollIntoView({ block: "nearest" });
    await following;
  }
  const starters = [
    ...(mayRun ? [guarded("busy", "Run", () => start(false))] : []),
    guarded("busy outline", "Dry run", () => start(true)),
  ];
  const sample = version.sample_trigger && folded("The sample trigger of a dry run", trigger);
  const form = make(
    "form",
    { className: "stack", onsubmit: (event) => event.preventDefault() },
    fields.view,
    sample,
    make("fieldset", { className: "row" }, starters),
    busy,
  );
  return [form, result.seen?.of === of && result.view];
}

/** Try has no `state` or `trigger`, so the context stands in for them. @param {string} name @param {Api.ProgramVersion} version */
function editButton(name, version) {
  const defaults = parametersOf(version.input).filter(({ rule, required }) => required || "default" in rule);
  const context = Object.fromEntries(defaults.map(({ name, rule }) => [name, rule.default ?? null]));
  if (/(?<![\w.])state\b/.test(version.code)) context.state = {};
  if (version.when) context.trigger = version.sample_trigger;
  const draft = {
    code: version.code,
    context: Object.keys(context).length ? indented(context) : "",
    program: { ...version, name },
  };
  return button("busy plain", "Edit in Try", () => openInTry(draft));
}

/** @param {Api.Program} program @param {Decision} decision */
function versionsView({ name, active, proposal, problem }, decision) {
  const isOwner = bestToken() === "admin";
  /** @param {string} label @param {Api.ProgramVersion} version */
  const approve = (label, { sha256, writes }) => decision("good", label, "/approve", { json: { sha256, writes } });
  return [
    proposal &&
      card(
        row(heading(active ? "Proposed change" : "Proposed"), editButton(name, proposal)),
        versionView(proposal, active ?? proposal, true),
        isOwner && runForm(name, proposal, false),
        isOwner &&
          make(
            "fieldset",
            { className: "decide" },
            decision("bad outline", "Reject", "/reject", { json: { sha256: proposal.sha256 } }),
            approve("Approve", proposal),
          ),
      ),
    active &&
      card(
        row(heading("Active version"), editButton(name, active)),
        versionView(active),
        problem
          ? isOwner && make("fieldset", { className: "row" }, approve("Approve again", active))
          : runForm(name, active, true),
      ),
  ];
}

/** @param {Api.Program} program @param {Decision} decision */
function earlierView({ name, active, versions }, decision) {
  const earlier = versions.map((version) => {
    const back = decision("busy outline", "Go back to this version", "", {
      method: "PUT",
      json: { ...contentOf(version), writes: version.writes },
    });
    const summary = make("summary", { className: "item" }, `${dated(version.time)} · ${version.by}`);
    return make(
      "details",
      {},
      summary,
      stack(versionView(version, active ?? version), make("fieldset", { className: "row" }, back)),
    );
  });
  const remove = decision(
    "bad plain last",
    "Remove",
    "",
    { method: "DELETE" },
    `Remove ${name}, with its versions and its state?`,
  );
  return bestToken() === "admin" && [titled("Earlier versions", earlier.length && list(earlier)), row(remove)];
}

/** @param {Api.Program} program @param {Decision} decision */
function titleView(program, decision) {
  const { name, active, paused } = program;
  const mayPause = bestToken() === "admin" && active && (paused || active.when?.length);
  const [label, verb] = paused ? ["Resume", "/resume"] : ["Pause", "/pause"];
  return row(
    heading(name),
    statusBadges(program),
    mayPause && decision("busy outline", label, verb, { method: "POST" }),
  );
}

/** @param {Api.Program} program */
function statusView(program) {
  const { active, next_wake, last_run } = program;
  const trouble = troubleOf(program);
  const last = last_run && `${dated(last_run.time)}, ${last_run.outcome.replace("_", " ")}`;
  const address = bestToken() === "admin" && last_run?.run_id && `runs/${last_run.run_id}`;
  return [
    trouble && notice(troubleTone(program), trouble),
    active &&
      row(
        note(last ? ["Last run: ", address ? link(address, last) : last] : "It has not run yet."),
        next_wake && note(`Next wake: ${dated(next_wake)}`),
      ),
  ];
}

/** @param {string} name @returns {Page} */
export function programScreen(name) {
  const path = `programs/${name}`;
  const [title, status, versions, past, earlier] = Array.from({ length: 5 }, () => stack());
  const failure = alert();
  const showNow = button("warn plain", "Show it as it is now", () => settle(null));
  const changed = Object.assign(notice("warn", "This program has changed since you opened it. ", showNow), {
    hidden: true,
    role: "alert",
  });
  changed.classList.add("sticky");
  let shown = "";
  let latest = 0; // Counts the fetches, so that an older answer never replaces a newer one

  /** Shows the program as it has become, from the top. @param {unknown} error */
  async function settle(error) {
    shown = "";
    await refresh().catch((failed) => (error ??= failed));
    say(failure, error ? explain(error) : "");
    scrollTo(0, 0);
    goTo(error ? failure : title);
  }

  /** @type {Decision} */
  function decision(className, label, verb, options, question) {
    let pending = false;
    return guarded(className, label, async () => {
      if (pending || (question && !confirm(question))) return;
      pending = true;
      const error = await ask("admin", path + verb, options).then(
        () => null,
        (failed) => failed,
      );
      // Pausing must not swap a version that the owner is reading.
      if (!error && ["/pause", "/resume"].includes(verb)) await refresh().catch(() => {});
      else await settle(error);
      pending = false;
    });
  }

  async function refresh() {
    const turn = ++latest;
    /** @type {Api.Program | null} */
    const program = await read(bestToken(), path).catch(nullIfAbsent);
    const page =
      program?.active && bestToken() === "admin" && (await fetchRuns(`program=${name}`, 5).catch(nullIfAbsent));
    if (turn !== latest) return;
    const now = JSON.stringify([
      program?.problem,
      [program?.active, program?.proposal].map((one) => [one?.sha256, one?.writes]),
    ]);
    if (!shown || !versions.hasChildNodes()) {
      shown = now;
      fill(versions, program && versionsView(program, decision));
      fill(earlier, program && earlierView(program, decision));
    }
    changed.hidden = shown === now;
    for (const part of [versions, earlier])
      for (const buttons of part.querySelectorAll("fieldset")) buttons.disabled = shown !== now;
    const gone = [heading(name), notice("quiet", `There is no program ${name} now.`)];
    redraw(title, [now, program?.paused, program?.armed, program && troubleOf(program)], () =>
      program ? titleView(program, decision) : gone,
    );
    redraw(status, program && programKey(program), () => program && statusView(program));
    const [state, runs] = [program?.state ?? {}, page ? page.runs : []];
    redraw(past, [state, runs.map(runKey)], () => [
      titled("State", Object.keys(state).length && block(indented(state), "card")),
      titled(
        "Last runs",
        runs.length && list(runs.map(runRow)),
        page && page.more && row(link(`runs?program=${name}`, "All its runs")),
      ),
    ]);
  }

  return {
    view: [row(link("programs", "‹ All programs")), failure, title, status, changed, versions, past, earlier],
    refresh,
  };
}
