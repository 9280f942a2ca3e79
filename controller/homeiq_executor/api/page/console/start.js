// Opens the screen that the address names, and keeps that screen and the header up to date.

import { TOKEN_NAMES, bestToken, pause, read, saved } from "./api.js";
import { approvalsScreen } from "./approvals.js";
import { $, alert, fill, say } from "./dom.js";
import { Refusal } from "./json.js";
import { programScreen } from "./program.js";
import { programsScreen, troubleOf } from "./programs.js";
import { runScreen } from "./run.js";
import { runsScreen } from "./runs.js";
import { todayScreen } from "./today.js";
import { tokensScreen } from "./tokens.js";
import { toolsScreen } from "./tools.js";
import { tryScreen } from "./try.js";

const POLL_SECONDS = 3;
/** @type {Record<string, {needs?: TokenKind, open: (id: string | undefined, query: URLSearchParams) => Page}>} */
const SCREENS = {
  today: { needs: "admin", open: todayScreen },
  approvals: { needs: "admin", open: approvalsScreen },
  runs: { needs: "admin", open: (id, query) => (id ? runScreen(id) : runsScreen(query)) },
  programs: { open: (name) => (name ? programScreen(name) : programsScreen()) },
  try: { needs: "token", open: tryScreen },
  tools: { needs: "token", open: toolsScreen },
  tokens: { open: () => tokensScreen("") },
};
const [main, screen, ticker] = [$("main", HTMLElement), $("screen", HTMLElement), $("ticker", HTMLAnchorElement)];
const service = document.title;
/** @type {Page | undefined} */
let current;

/** @param {Page} page @param {HTMLElement} problem */
async function keepFresh(page, problem) {
  while (page.refresh && page === current) {
    try {
      if (!document.hidden) await page.refresh();
      say(problem);
    } catch (error) {
      if (error instanceof Refusal)
        say(problem, error.message); // The header tells of an outage.
      else console.warn(error);
    }
    await pause(1000 * (page.seconds ?? POLL_SECONDS));
  }
}

/** Without the token that a screen needs, the form for tokens stands in, and the address stays. */
function openScreen(why = "") {
  const [, named, id, query] = location.hash.match(/^#(\w+)(?:\/(\w+))?\/?(?:\?(.*))?$/) ?? [];
  const wanted = Object.hasOwn(SCREENS, named) ? named : saved("admin") || !saved("token") ? "today" : "try";
  const { needs = bestToken(), open } = SCREENS[wanted];
  const signedIn = Boolean(saved("admin") || saved("token"));
  const name = saved(needs) ? wanted : "tokens";
  const lacking = signedIn ? `This page needs the ${TOKEN_NAMES[needs]}.` : "";
  const problem = alert();
  current = name === wanted ? open(id, new URLSearchParams(query)) : tokensScreen(why || lacking);
  fill(screen, problem, current.view);
  for (const fixed of ["try", "tokens"]) $(`${fixed}-screen`, HTMLElement).hidden = name !== fixed;
  for (const one of $("menu", HTMLElement).querySelectorAll("a"))
    one.ariaCurrent = signedIn && one.hash === `#${wanted}` ? "page" : null;
  $("sign-out", HTMLElement).hidden = !signedIn;
  main.dataset.screen = name;
  main.ariaLabel = name[0].toUpperCase() + name.slice(1);
  document.title = `${main.ariaLabel} · ${service}`;
  // After Back, the list is where it was, and the row that was opened has the focus.
  const { top = 0, followed } = history.state ?? {};
  const row = [...screen.querySelectorAll("a")].find((one) => one.hash === followed);
  (row ?? (name === "tokens" ? $("admin", HTMLElement) : main)).focus({ preventScroll: true });
  scrollTo(0, top);
  keepFresh(current, problem);
}

/** @param {string} id @param {number} count */
const showCount = (id, count) => say($(id, HTMLElement), count ? `${count}` : "");

/** @param {number} round */
async function refreshHeader(round) {
  /** @type {Api.Approval[]} */
  const waiting = saved("admin") ? await read("admin", "approvals") : [];
  const newest = waiting.filter(({ id }) => location.hash !== `#approvals/${id}`).at(-1);
  showCount("waiting-count", waiting.length);
  ticker.href = `#approvals/${newest?.id}`;
  say(ticker, newest && `${newest.tool} waits for you${waiting.length > 1 ? ` (${waiting.length} in all)` : ""}`);
  if (round % POLL_SECONDS || !saved(bestToken())) return;
  /** @type {Api.ProgramSummary[]} */
  const programs = await read(bestToken(), "programs");
  showCount(
    "programs-count",
    programs.filter((one) => one.proposal || (one.problem ?? (!one.paused && troubleOf(one)))).length,
  );
}

history.scrollRestoration = "manual";
addEventListener("click", ({ target }) => {
  const followed = target instanceof Element && target.closest("a")?.hash;
  if (followed) history.replaceState({ top: scrollY, followed }, "");
});
addEventListener("hashchange", () => openScreen());
addEventListener("tokens", (event) => openScreen(/** @type {CustomEvent} */ (event).detail ?? ""));
openScreen();
for (let round = 0; ; round++) {
  if (!document.hidden) await refreshHeader(round).catch(() => {}); // The open screen reports a refusal.
  await pause(1000);
}
