// Runs: what ran, newest first. Rows are updated in place, so that the reader keeps their place.

const RUNS_IN_A_PAGE = 25;
const FRESH_LINKS_MS = 3600e3; // An older row is fetched again as it is opened, since links expire.
const LIVE = { queued: "queued", waiting: "waits for approval", running: "running" };
const listed = new Map(); // The rows, by run id
// Each search gets a new object, so a stale reply is detected by identity.
let search = new URLSearchParams();

const isLive = (past) => past.outcome in LIVE;

function runSummary(past) {
  const tone = isLive(past)
    ? "busy"
    : ({ success: "good", refused: "quiet", abandoned: "quiet" }[past.outcome] ?? "bad");
  const lines = codeLines(past.code).filter((line) => line.trim());
  const firstLine = lines.find((line) => !/^(import|from) /.test(line)) ?? lines[0] ?? "No code";
  const named = past.purpose ?? past.program;
  const effects = new Map(past.tool_calls.map((call) => [call.name, call.effect]));
  return [
    make(
      "span",
      { className: "headline" },
      make(named ? "b" : "code", {}, revealed((named ?? firstLine).slice(0, 300))),
      past.dry_run && badge("busy", "dry run"),
      badge(tone, LIVE[past.outcome] ?? past.outcome.replace("_", " ")),
    ),
    make(
      "span",
      { className: "row" },
      note(`${dated(past.time)} · ${past.caller}`, past.program && past.purpose && ` · program ${past.program}`),
      [...effects].map(([name, effect]) => badge(effect === "write" ? "tool warn" : "tool quiet", revealed(name))),
    ),
  ];
}

function runBody(past, view) {
  const problem = make("p", { className: "notice bad", role: "alert", hidden: true });
  const forget = async () => {
    if (!confirm("Forget this run and its files for good?")) return;
    await ask("admin", `runs/${past.run_id}`, { method: "DELETE" });
    listed.delete(past.run_id);
    view.remove();
  };
  const save = () => offerToSave({ code: past.code, calls: past.tool_calls, description: past.purpose });
  const result = !["", "null"].includes(past.result) && past.result;
  return stack(
    past.outcome === "waiting" &&
      notice("warn", "A call waits for you. ", make("a", { href: "#approvals" }, "Open Approvals")),
    past.outcome === "interrupted" && notice("warn", "The service stopped during this run."),
    past.outcome === "abandoned" && notice("quiet", "The caller hung up or cancelled before the end."),
    past.dry_run && notice("busy", "This was a dry run. Nothing was changed."),
    titled("Why it was refused", block(past.refusal, "bad")),
    titled("Error", block(past.error, "bad")),
    notesView(past.notes),
    titled("Result", result && (past.cut.includes("result") ? block(result) : valueView(parse(result)))),
    titled("Files", filesView(past)),
    titled("Output", block(past.stdout)),
    titled("Standard error", block(past.stderr)),
    past.truncated.map(cutNote),
    titled(
      "Tool calls",
      past.tool_calls.map((call) => callView(call, past.dry_run)),
    ),
    past.context_keys.length > 0 && note("Its context is not kept. It had ", visible(past.context_keys)),
    titled("Code", past.code && make("div", { className: "scrolls", tabIndex: 0 }, codeView(past.code))),
    row(
      past.code &&
        !past.cut.includes("code") && [
          button("busy plain", "Open in Try", () => openInTry(past.code)),
          !past.program && button("busy plain", "Save as a program", save),
        ],
      past.program && make("a", { href: `#programs/${past.program}` }, "Open the program"),
      !isLive(past) && button("bad plain last", "Forget", () => reporting(problem, forget)),
    ),
    problem,
    note(!isLive(past) && `${lasting(past.seconds)} · `, `Run ${past.run_id} · Request ${past.request_id}`),
  );
}

// A row, whose `update` takes a newer copy of its run. The body is made only once the row is opened.
function runView(first) {
  const [summary, body] = [make("summary", {}), make("div", {})];
  const view = make("details", { className: "card run" }, summary, body);
  const showBody = () => fill(body, view.open && runBody(view.past, view));
  let shown;
  view.update = (past) => {
    Object.assign(view, { past, fetched: Date.now() });
    // Links are signed afresh in each answer, and a live run's time grows. Neither is a change to show.
    const content = JSON.stringify({ ...past, files: past.files.map((file) => !file.url), seconds: 0 });
    if (content === shown) return;
    shown = content;
    fill(summary, runSummary(past));
    showBody();
  };
  view.ontoggle = async () => {
    showBody();
    if (!view.open || Date.now() - view.fetched < FRESH_LINKS_MS) return;
    view.past = await read("admin", `runs/${first.run_id}`).catch(() => view.past);
    showBody();
  };
  view.update(first);
  return view;
}

// Gives undefined if the search has changed meanwhile.
async function fetchRuns(before = "") {
  const asked = search;
  const reply = await ask(
    "admin",
    `runs?${new URLSearchParams([...asked, ["limit", RUNS_IN_A_PAGE], ["before", before]])}`,
  );
  const runs = parse(await reply.text());
  if (asked === search) return { runs, more: reply.headers.has("Link") };
}

function listRuns(runs) {
  for (const past of runs) {
    listed.get(past.run_id)?.update(past);
    if (listed.has(past.run_id)) continue;
    const older = [...$("run-list").children].find((view) => view.past.time < past.time); // All are in UTC.
    listed.set(past.run_id, $("run-list").insertBefore(runView(past), older ?? null));
  }
}

async function refreshRuns() {
  const page = await fetchRuns();
  if (!page) return;
  // Where more than a page has come since the last poll, adding it would leave a gap in the list.
  const gap = listed.size > 0 && page.more && !page.runs.some((past) => listed.has(past.run_id));
  $("newest-runs").hidden = !gap;
  if (!listed.size) $("older-runs").hidden = !page.more;
  if (!gap) listRuns(page.runs);
  for (const [id, view] of listed) {
    if (isLive(view.past) && !page.runs.includes(view.past)) {
      // Without STATE_DIR, a restart forgets the runs that it interrupted.
      const lost = (error) => (error.status === 404 ? { ...view.past, outcome: "interrupted" } : view.past);
      view.update(await read("admin", `runs/${id}`).catch(lost));
    }
  }
  const filtered = [...search.values()].some((value) => value);
  say($("no-runs"), listed.size ? "" : filtered ? "No run matches." : "No code has run yet.");
}

screens.runs = () => reporting($("runs-problem"), refreshRuns);

function searchRuns() {
  search = new URLSearchParams([...new FormData($("run-search"))].map(([name, value]) => [name, value.trim()]));
  listed.clear();
  fill($("run-list"));
  $("older-runs").hidden = true;
  screens.runs();
}

let typing;
$("run-search").oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(searchRuns, 250);
};
$("run-search").onsubmit = (event) => event.preventDefault();
$("newest-runs").onclick = searchRuns;
$("older-runs").onclick = () =>
  reporting($("runs-problem"), async () => {
    const page = await fetchRuns($("run-list").lastElementChild?.past.time);
    if (!page) return;
    listRuns(page.runs);
    $("older-runs").hidden = !page.more;
  });
