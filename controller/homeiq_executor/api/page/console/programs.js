// Programs: the list, and how each one is doing.

import { bestToken, read } from "./api.js";
import { badge, heading, headline, item, list, make, note, nothing, redraw } from "./dom.js";
import { dated } from "./values.js";

/**
 * The last run, if it shows that the active version is broken. A denied call does not, nor does a run
 * by hand that was refused or stopped.
 * @param {Api.ProgramSummary} program
 */
function failedRun({ sha256, last_run }) {
  if (!last_run || last_run.success || last_run.harmless || last_run.sha256 !== sha256) return null;
  return last_run.trigger || !["refused", "abandoned"].includes(last_run.outcome) ? last_run : null;
}

/** Why the program is not doing its job, if it is not. @param {Api.ProgramSummary} program */
export function troubleOf(program) {
  const { status, problem, why_not_armed } = program;
  const failed = failedRun(program);
  if (problem) return `Stopped: ${problem}`;
  if (status !== "active") return null;
  if (why_not_armed) return `Its triggers are not armed: ${why_not_armed}`;
  return failed && `Its last run failed: ${failed.error ?? failed.outcome}`;
}

/** A pause may be the owner's own wish. @param {Api.ProgramSummary} program @returns {Tone} */
export const troubleTone = ({ paused, problem }) => (paused && !problem ? "warn" : "bad");

/** @param {Api.ProgramSummary} program */
export function statusBadges(program) {
  const { status, proposal, paused, armed, when } = program;
  const active = paused
    ? badge("warn", "paused")
    : !when?.length
      ? badge("good", "active")
      : armed
        ? badge("good", "armed")
        : badge("bad", "not armed");
  return [
    proposal && badge("warn", status === "proposed" ? "proposed" : "change proposed"),
    status === "stopped" && badge("bad", "stopped"),
    status === "active" && [failedRun(program) && badge("bad", "failed"), active],
  ];
}

/** @param {Api.ProgramSummary} program */
export function programRow(program) {
  const { name, description, when_text, last_run, next_wake } = program;
  const trouble = troubleOf(program);
  const times = [last_run && `Last run ${dated(last_run.time)}`, next_wake && `Next wake ${dated(next_wake)}`];
  const about = make("span", { className: "brief" }, description);
  return item(
    `programs/${name}`,
    headline(name, statusBadges(program)),
    about,
    when_text && note(when_text.split("\n").join(" · ")),
    times.some(Boolean) && note(times.filter(Boolean).join(" · ")),
    trouble && make("span", { className: `cause toned ${troubleTone(program)}` }, trouble),
  );
}

/** Draws the rows again only if they would change: a last run's links differ in each answer. @param {Api.ProgramSummary} program */
export const programKey = (program) => ({ ...program, last_run: program.last_run?.time });

/** @returns {Page} */
export function programsScreen() {
  const rows = list();
  async function refresh() {
    /** @type {Api.ProgramSummary[]} */
    const programs = await read(bestToken(), "programs");
    /** @param {Api.ProgramSummary} program */
    const rank = (program) => (program.problem ? 0 : program.proposal ? 1 : troubleOf(program) ? 2 : 3);
    programs.sort((one, other) => rank(one) - rank(other));
    const none = "There are no programs yet. Save one from Try or Runs, or let an assistant propose one.";
    redraw(rows, programs.map(programKey), () => (programs.length ? programs.map(programRow) : nothing(none)));
  }
  return { view: [heading("Programs"), rows], refresh };
}
