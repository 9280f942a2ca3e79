// Programs: the list, and how each one is doing.

import { bestToken, read } from "./api.js";
import { badge, heading, headline, item, list, make, note, nothing, redraw } from "./dom.js";
import { dated } from "./values.js";

/** Why the program is not doing its job, if it is not. @param {Api.ProgramSummary} program */
export function troubleOf({ status, problem, why_not_armed, last_run }) {
  if (problem) return `Stopped: ${problem}`;
  if (status !== "active") return null;
  if (why_not_armed) return `Its triggers are not armed: ${why_not_armed}`;
  return last_run && !last_run.success ? `Its last run failed: ${last_run.error ?? last_run.outcome}` : null;
}

/** @param {Api.ProgramSummary} program */
export function statusBadges({ status, proposal, paused, armed, when, last_run }) {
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
    status === "active" && [last_run?.success === false && badge("bad", "failed"), active],
  ];
}

/** @param {Api.ProgramSummary} program */
export function programRow(program) {
  const { name, description, when_text, last_run, next_wake } = program;
  const trouble = troubleOf(program);
  const times = [last_run && `Last run ${dated(last_run.time)}`, next_wake && `Next wake ${dated(next_wake)}`];
  const facts = [...(when_text?.split("\n") ?? []), ...times].filter(Boolean).join(" · ");
  const about = make("span", { className: "brief" }, description);
  return item(
    `programs/${name}`,
    headline(name, statusBadges(program)),
    about,
    facts && note(facts),
    trouble && make("span", { className: "cause" }, trouble),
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
