// Tools: what the caller's token may call, and what to tell a model.

const ASKS = { always: "needs approval", sometimes: "may need approval" };
const PYTHON_KEYWORDS = `False None True and as assert async await break class continue def del elif else except finally
  for from global if import in is lambda nonlocal not or pass raise return try while with yield`.split(/\s+/);

function asPython(value) {
  const entry = ([key, item]) => `${asPython(key)}: ${asPython(item)}`;
  if (Array.isArray(value)) return `[${value.map(asPython).join(", ")}]`;
  if (isObject(value)) return `{${Object.entries(value).map(entry).join(", ")}}`;
  return (
    new Map([
      [null, "None"],
      [true, "True"],
      [false, "False"],
    ]).get(value) ?? JSON.stringify(value)
  );
}

// A call that can be pasted into Try, with a sample for each required argument.
function exampleCall(tool) {
  const isName = (name) => /^[A-Za-z]\w*$/.test(name) && !PYTHON_KEYWORDS.includes(name);
  const argument = ({ name, rule }) => {
    const value = asPython(sampleOf(rule, tool.input, name));
    return isName(name) ? `${name}=${value}` : `**{${asPython(name)}: ${value}}`;
  };
  const required = parametersOf(tool.input).filter((parameter) => parameter.required);
  return `tools["${tool.name}"].run(${required.map(argument).join(", ")})`;
}

function parameterView({ name, rule, required }) {
  const choices = rule.enum?.map(asPython).join(" or ") ?? [rule.type].flat().join(" or ");
  const need = required ? "required" : "default" in rule ? `${asPython(rule.default)} by default` : "optional";
  return make("p", {}, make("code", {}, name), " ", note(present([choices, need, rule.description]).join(" · ")));
}

function toolView(tool) {
  const effect = badge(tool.effect === "write" ? "warn" : "quiet", tool.effect);
  const call = exampleCall(tool);
  return make(
    "div",
    { className: "card stack" },
    row(make("b", {}, tool.name), effect, tool.approval && badge("busy", ASKS[tool.approval])),
    make("p", {}, tool.description),
    make("div", {}, parametersOf(tool.input).map(parameterView)),
    tool.output && note("Gives ", make("code", {}, tool.signature.split(") -> ").at(-1))),
    block(call),
    row(button("busy plain", "Open in Try", () => openInTry(call))),
  );
}

function stub(tool) {
  const notes = tool.description
    .trim()
    .split("\n")
    .map((line) => `    # ${line}`);
  return [`async def ${tool.signature}`, ...notes].join("\n");
}

screens.tools = async () => {
  await reporting($("tools-problem"), async () => {
    const { tools } = await read("token", "tools");
    const paragraph = await (await ask("token", "prompt")).text();
    fill($("tool-list"), tools.map(toolView));
    $("no-tools").hidden = tools.length > 0;
    // The prompt omits tools beyond a size limit. A model that is given this text cannot search for
    // them, so append their signatures.
    const leftOut = tools.filter((tool) => !paragraph.includes(`${tool.name}(`));
    $("prompt").value = [paragraph, ...leftOut.map(stub)].join("\n\n");
    $("copy").textContent = "Copy";
  });
  $("tools-found").hidden = !$("tools-problem").hidden;
};

// Not navigator.clipboard, which a page on plain HTTP does not have.
$("copy").onclick = () => {
  $("prompt").select();
  if (document.execCommand("copy")) $("copy").textContent = "Copied";
};
