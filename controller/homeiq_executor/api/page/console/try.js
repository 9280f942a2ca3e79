// Try: run code, for real or as a dry run.

const MOST_TOOL_NAMES = 256; // In one request
const tried = new Result($("verdict"), $("try-problem"), $("events"));
let lastTried = {}; // The latest code that gave a reply, and its tool calls

const tickedIn = (list, which = ":checked") => [...list.querySelectorAll(`input${which}`)].map((box) => box.value);
const typedContext = () => parseTyped($("context").value.trim() || "null", "The context");

function tickView(name, checked = false, ...more) {
  return make("label", { className: "choice" }, make("input", { type: "checkbox", value: name, checked }), name, more);
}

async function run(dryRun) {
  if ($("starters").disabled || !$("program").reportValidity()) return;
  const code = $("code").value;
  // A dry run sends nothing, so it may name every write tool.
  const writes = [...new Set([...tickedIn($("writes")), ...(dryRun ? tickedIn($("writes"), "") : [])])];
  const tools = ["*", ...writes].slice(0, MOST_TOOL_NAMES);
  const json = async () => {
    return {
      code,
      tools,
      context: typedContext(),
      files: await Promise.all([...inputFiles.values()].map(encodedFile)),
    };
  };
  const hint = ({ name, effect }) =>
    effect === "write" &&
    !tools.includes(name) &&
    `To let it write, tick ${name} under “May change the house through”.`;
  // A quick run can end between the taps of a double tap. Keep the buttons disabled for a moment,
  // so that the second tap does not repeat the writes.
  const settled = !dryRun && writes.length > 0 && pause(SETTLE_MS);
  $("starters").disabled = true;
  $("stop").disabled = false;
  numberLines();
  const following = tried.follow("token", dryRun ? "dry-run" : "execute", { json, writes, dryRun, hint });
  $("result").classList.add("used");
  $("result").scrollIntoView({ block: "nearest" });
  const { reply, error } = await following;
  $("stop").disabled = true;
  if (reply) lastTried = { code, calls: reply.tool_calls };
  if (reply?.traceback) markLine([...reply.traceback.matchAll(/^ *File "<code>", line (\d+)/gm)].at(-1));
  if (error?.status === 400) markLine(error.message.match(/\bline (\d+)/i));
  if (settled) await settled;
  $("starters").disabled = false;
}

screens.try = async () => {
  numberLines();
  await reporting($("try-offer-problem"), async () => {
    const { tools } = await read("token", "tools");
    const writes = tools.filter((tool) => tool.effect === "write").map((tool) => tool.name);
    keepInStep($("writes").lastElementChild, writes, String, tickView);
    $("writes").hidden = !writes.length;
  });
};

$("run").onclick = (event) => event.detail < 2 && run(false);
$("dry-run").onclick = (event) => event.detail < 2 && run(true);
$("stop").onclick = () => tried.running?.abort();
$("program").onsubmit = (event) => event.preventDefault();
$("program").onkeydown = (event) => {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  if (!event.repeat) run(false);
};
$("save-tried").onclick = () =>
  reporting($("draft-problem"), () => {
    const code = $("code").value;
    if (!$("program").reportValidity()) return;
    return offerToSave({ code, context: typedContext(), calls: lastTried.code === code ? lastTried.calls : [] });
  });
