// Programs: the list, and one program with its proposal, form, state, runs and earlier versions.
//
// An open program is never redrawn by a poll, and each decision carries the hash of the version that
// was shown. So the owner cannot approve code that they did not have in front of them.

const STATUS_TONES = { active: "good", proposed: "warn", stopped: "bad" };
const ran = new Result($("program-verdict"), $("program-problem"), $("program-events"));
// These elements move to whichever form started the run.
const [resultCard, stopProgram] = [$("program-result"), $("program-stop")];
let programsAreOff = false;

const bestToken = () => (saved("admin") || !saved("token") ? "admin" : "token");
const openProgram = () => location.hash.match(/^#programs\/(\w+)$/)?.[1];
const statusBadges = ({ status, proposal }) => [
  badge(STATUS_TONES[status], status),
  proposal && status !== "proposed" && badge("warn", "change proposed"),
];

// Also called by the poll, for the count in the menu.
async function fetchPrograms() {
  try {
    const programs = await read(bestToken(), "programs");
    const proposed = programs.filter((program) => program.proposal).length;
    say($("proposed-count"), proposed ? `${proposed}` : "");
    programsAreOff = false;
    return programs;
  } catch (error) {
    programsAreOff = error.status === 404;
    throw error;
  }
}

function programLink(program) {
  const title = row(make("b", {}, program.name), statusBadges(program));
  return make(
    "a",
    { className: "card stack", href: `#programs/${program.name}` },
    title,
    note(revealed(program.description)),
  );
}

// Shows every field that a version's hash covers, and marks the differences from `active`.
function versionView(version, active = version, isProposal = false) {
  const toolBadge = (name) => {
    const writes = version.writes.includes(name);
    return badge(writes ? "warn" : "quiet", [name, writes && " · writes", !active.tools.includes(name) && " · new"]);
  };
  const dropped = active.tools.filter((name) => !version.tools.includes(name));
  const [schema, activeSchema] = [version, active].map(({ input }) => JSON.stringify(input, null, 2));
  return [
    note(`By ${version.by} · ${dated(version.time)} · ${version.sha256.slice(0, 12)}`),
    version.description !== active.description && make("del", {}, revealed(active.description)),
    make("p", {}, revealed(version.description)),
    titled(
      "Tools that it may call",
      row(
        version.tools.length ? version.tools.map(toolBadge) : note("None"),
        dropped.map((name) => make("del", {}, name)),
      ),
    ),
    titled(
      version.code === active.code ? "Code" : "Code, against the active version",
      codeView(version.code, active.code),
    ),
    make(
      "details",
      { open: schema !== activeSchema || (isProposal && parametersOf(version.input).length > 0) },
      make("summary", { className: "note" }, "The schema of its arguments"),
      codeView(schema, activeSchema),
    ),
  ];
}

function runForm(name, version, mayRun) {
  const [fields, readArguments] = argumentsForm(version.input);
  const start = async (dryRun) => {
    say($("programs-problem"), ran.running && "A program is still running. Wait for it, or stop it.");
    if (ran.running) return scrollTo(0, 0);
    if (!form.reportValidity()) return;
    const asAdmin = bestToken() === "admin";
    const json = () => ({ ...(asAdmin && { sha256: version.sha256 }), arguments: readArguments(), dry_run: dryRun });
    buttons.disabled = true;
    form.after(resultCard);
    resultCard.dataset.of = name + version.sha256 + mayRun;
    resultCard.hidden = stopProgram.hidden = false;
    await ran.follow(bestToken(), `programs/${name}/${asAdmin ? "try" : "run"}`, {
      json,
      dryRun,
      writes: version.writes,
    });
    stopProgram.hidden = true;
    resultCard.scrollIntoView({ block: "nearest" });
    $("program-view").querySelectorAll("fieldset").forEach(hold); // Approve may now be where Stop was.
    if (asAdmin) read("admin", `programs/${name}`).then(showPast, () => {});
  };
  const buttons = make(
    "fieldset",
    { className: "row" },
    mayRun && button("busy", "Run", () => start(false)),
    button("busy outline", "Dry run", () => start(true)),
  );
  const form = make("form", { className: "stack", onsubmit: (event) => event.preventDefault() }, fields, hold(buttons));
  return [form, resultCard.dataset.of === name + version.sha256 + mayRun && resultCard];
}

// A button that sends one of the owner's decisions, and then shows the program as it has become.
function decision(tone, label, path, options, question) {
  return button(tone, label, async ({ target }) => {
    if (question && !confirm(question)) return;
    target.disabled = true;
    const error = await ask("admin", path, options).then(
      () => null,
      (failure) => failure,
    );
    await screens.programs();
    if (error) say($("programs-problem"), explain(error));
    scrollTo(0, 0);
  });
}

const decisions = (className, ...buttons) => hold(make("fieldset", { className }, buttons));
const section = (title, ...parts) => make("div", { className: "card stack" }, make("h2", {}, title), parts);

async function showPast({ name, state, active }) {
  const runs = await read("admin", `runs?limit=5&program=${name}`).catch(() => []);
  if (openProgram() !== name) return;
  const hasState = active && Object.keys(state ?? {}).length > 0;
  fill(
    $("program-past"),
    hasState && section("State", block(visible(state, 2))),
    titled("Last runs", runs.map(runView)),
  );
}

function showProgram(program) {
  const { name, active, proposal, problem } = program;
  const path = `programs/${name}`;
  const isOwner = bestToken() === "admin";
  const decide = (tone, label, verb, { sha256 }) => decision(tone, label, `${path}/${verb}`, { json: { sha256 } });
  const earlierVersion = (version) => {
    const { code, description, input, tools } = version;
    const request = { method: "PUT", json: { code, description, input, tools } };
    return make(
      "details",
      { className: "card" },
      make("summary", {}, `${dated(version.time)} · ${version.by}`),
      stack(
        versionView(version, active ?? version),
        decisions("row", decision("busy outline", "Go back to this version", path, request)),
      ),
    );
  };
  const removal = `Remove ${name}, with its versions and its state?`;
  fill(
    $("program-view"),
    row(make("a", { href: "#programs" }, "‹ All programs")),
    make("div", { className: "row title" }, make("b", {}, name), statusBadges(program)),
    problem && notice("bad", problem),
    proposal &&
      section(
        "Proposed",
        versionView(proposal, active ?? proposal, true),
        isOwner && runForm(name, proposal, false),
        isOwner &&
          decisions(
            "decide",
            decide("bad", "Reject", "reject", proposal),
            decide("good", "Approve", "approve", proposal),
          ),
      ),
    active &&
      section(
        "Active",
        versionView(active),
        !problem && runForm(name, active, true),
        problem && isOwner && decisions("row", decide("good", "Approve again", "approve", active)),
      ),
  );
  fill(
    $("program-end"),
    titled("Earlier versions", (program.versions ?? []).map(earlierVersion)),
    decisions(
      "row",
      button("busy plain", "Open in Try", () => openInTry(program.code)),
      isOwner && decision("bad plain last", "Remove", path, { method: "DELETE" }, removal),
    ),
  );
  if (isOwner) showPast(program);
}

screens.programs = () =>
  reporting($("programs-problem"), async () => {
    const name = openProgram();
    for (const part of ["view", "past", "end"]) fill($(`program-${part}`));
    const programs = await fetchPrograms();
    const program = programs.some((one) => one.name === name) && (await read(bestToken(), `programs/${name}`));
    if (name !== openProgram()) return;
    if (program) return showProgram(program);
    const none = make(
      "p",
      { className: "card note" },
      "There are no programs yet. Save one from Try or Runs, or let an assistant propose one.",
    );
    const proposalsFirst = programs.sort((a, b) => !a.proposal - !b.proposal);
    fill(
      $("program-view"),
      name && notice("quiet", `There is no program ${name} now.`),
      programs.length ? proposalsFirst.map(programLink) : none,
    );
  });

stopProgram.onclick = () => ran.running?.abort();
