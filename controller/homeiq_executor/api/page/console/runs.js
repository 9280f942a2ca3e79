// Runs: the latest ones, with their code and output.

function runView(past) {
  const tone = { success: "good", refused: "quiet", abandoned: "quiet" }[past.outcome] ?? "bad";
  const titled = (title, ...parts) => parts[0] && make("div", {}, note(title), parts);
  const about = `${new Date(past.time).toLocaleTimeString()} · ${lasting(past.seconds)}`;
  return make(
    "details",
    { className: "card" },
    make("summary", {}, badge(tone, past.outcome.replace("_", " ")), make("b", {}, past.caller), note(about)),
    make(
      "div",
      { className: "stack" },
      titled("Code", block(past.code)),
      titled("Tool calls", ...past.tool_calls.map(callView)),
      titled("Output", block(past.stdout)),
      titled("Standard error", block(past.stderr)),
      titled("Error", block(past.error, "bad")),
      titled("Result", past.result !== "null" && block(past.result, "scrolls")),
      make("p", { className: "note" }, `Request ${past.request_id}`),
    ),
  );
}

screens.runs = async () => {
  let runs = [];
  try {
    runs = parse(await (await ask("admin", "runs")).text());
    say($("runs-problem"));
  } catch (error) {
    say($("runs-problem"), explain(error));
  }
  keepInStep($("run-list"), runs, (past) => past.time + past.request_id, runView);
  $("no-runs").hidden = runs.length > 0 || !$("runs-problem").hidden;
};
