// Tools: what the caller's token may call, and what to tell a model.

const ASKS = { always: "needs approval", sometimes: "may need approval" };

function toolView(tool) {
  const effect = badge(tool.effect === "write" ? "warn" : "quiet", tool.effect);
  return make(
    "div",
    { className: "card stack" },
    make("p", { className: "row" }, make("b", {}, tool.name), effect, tool.approval && badge("busy", ASKS[tool.approval])),
    make("p", {}, tool.description),
    block(tool.signature),
  );
}

function stub(tool) {
  const notes = tool.description.trim().split("\n").map((line) => `    # ${line}`);
  return [`async def ${tool.signature}`, ...notes].join("\n");
}

screens.tools = async () => {
  try {
    const { tools } = await (await ask("token", "tools")).json();
    const paragraph = await (await ask("token", "prompt")).text();
    const none = make("p", { className: "card note" }, "This token may call no tools.");
    $("tool-list").replaceChildren(...(tools.length ? tools.map(toolView) : [none]));
    $("prompt").value = [paragraph, ...tools.map(stub)].join("\n\n");
    $("copy").textContent = "Copy";
    say($("tools-problem"));
  } catch (error) {
    say($("tools-problem"), explain(error));
  }
  $("tool-list").hidden = $("for-a-model").hidden = !$("tools-problem").hidden;
};

// Not navigator.clipboard, which a page on plain HTTP does not have.
$("copy").onclick = () => {
  $("prompt").select();
  if (document.execCommand("copy")) $("copy").textContent = "Copied";
};
