// Today: what waits for the owner, what is broken, and what changed in the house.

import { explain, nullIfAbsent, read } from "./api.js";
import { askedBy } from "./approvals.js";
import { argumentsLine, callView, isSentWrite } from "./calls.js";
import { badge, heading, headline, item, link, list, make, note, nothing, redraw, row, stack } from "./dom.js";
import { Refusal } from "./json.js";
import { programKey, programRow, troubleOf } from "./programs.js";
import { byline, fetchRuns, runKey, titleOf } from "./runs.js";

const MOST_RUNS = 20;

/** @param {Api.Approval} question */
const questionRow = (question) =>
  item(
    `approvals/${question.id}`,
    headline(question.tool, badge("warn", "question")),
    question.why,
    argumentsLine(question.arguments),
    askedBy(question),
  );

/** @param {Api.ProgramSummary} program */
function proposalRow({ name, status, description, proposal }) {
  const title = headline(name, badge("warn", status === "proposed" ? "new program" : "change proposed"));
  return item(
    `programs/${name}`,
    title,
    make("span", { className: "brief" }, description),
    note(`Proposed by ${proposal?.by}`),
  );
}

/** @param {Api.PastRun} past */
const changeRow = (past) =>
  item(
    `runs/${past.run_id}`,
    row(make("b", {}, titleOf(past)), byline(past)),
    past.tool_calls.filter(isSentWrite).map((call) => callView(call, true)),
  );

/** @param {Child[]} rows @param {string} none */
const listOr = (rows, none) => list(rows.length ? rows : nothing(none));

/** A part that the service refuses says why, and the others still show. @param {unknown} error */
function refusalText(error) {
  if (error instanceof Refusal) return explain(error);
  throw error;
}

/** @returns {Page} */
export function todayScreen() {
  const [waiting, broken, changed] = [stack(), stack(), stack()];
  async function refresh() {
    const midnight = new Date(new Date().setHours(0, 0, 0, 0)).toISOString();
    /** @type {[Api.Approval[], Api.ProgramSummary[] | string | null, Api.Health, Awaited<ReturnType<typeof fetchRuns>> | string]} */
    const [questions, found, health, page] = await Promise.all([
      read("admin", "approvals"),
      read("admin", "programs").catch(nullIfAbsent).catch(refusalText),
      fetch("health").then((reply) => reply.json()), // It has the same body with 503.
      fetchRuns(`effect=sent&since=${midnight}`, MOST_RUNS).catch(refusalText),
    ]);
    const programs = Array.isArray(found) ? found : [];
    const [proposed, troubled] = [programs.filter((one) => one.proposal), programs.filter(troubleOf)];
    const problems = [...health.problems, ...(typeof found === "string" ? [found] : [])];
    redraw(waiting, [questions, proposed.map(programKey)], () =>
      listOr([...questions.map(questionRow), ...proposed.map(proposalRow)], "Nothing waits for you."),
    );
    redraw(broken, [problems, troubled.map(programKey)], () => {
      const rows = problems.map((text) => make("p", { className: "item toned bad" }, text));
      return listOr([...rows, ...troubled.map(programRow)], "The service and its programs report no problem.");
    });
    if (typeof page === "string") return redraw(changed, page, () => listOr([], page));
    redraw(changed, page.runs.map(runKey), () => [
      listOr(page.runs.map(changeRow), "No kept run has changed the house today."),
      page.more && row(link("runs?effect=sent", `These are the latest ${page.runs.length}. Show all changes`)),
    ]);
  }
  return {
    view: [
      heading("Waiting for you"),
      waiting,
      heading("Needs attention"),
      broken,
      heading("Changed in the house today"),
      changed,
    ],
    refresh,
  };
}
