// Try: run code, for real or as a dry run.

import { read, reporting } from "./api.js";
import { $, button, keepInStep } from "./dom.js";
import { currentDraft, inputFiles, numberLines } from "./editor.js";
import { parseTyped } from "./json.js";
import { Result } from "./result.js";
import { offerToSave, tickView, tickedIn } from "./save.js";

const MOST_TOOL_NAMES = 256; // In one request
const [form, ticks] = [$("program", HTMLFormElement), $("write-list", HTMLElement)];
const [runButton, dryButton] = [
  button("busy", "Run", () => run(false)),
  button("busy outline", "Dry run", () => run(true)),
];
const result = new Result("tried", ({ name, effect, state }, { of, writes }) => {
  const lacksTick =
    effect === "write" && state === "refused" && tickedIn(ticks, "").includes(name) && !writes.includes(name);
  return lacksTick && of !== "dry run" && `To let it write, tick ${name} under “May change the house through”.`;
});
/** @type {string[]} */
let calledTools = [];
let codeThatRan = "";

/** @param {boolean} dryRun */
async function run(dryRun) {
  if (runButton.ariaDisabled || !form.reportValidity()) return;
  const { code, context } = currentDraft();
  const ticked = tickedIn(ticks);
  // A dry run sends nothing, so it may name every write tool.
  const tools = [...new Set(["*", ...ticked, ...(dryRun ? tickedIn(ticks, "") : [])])].slice(0, MOST_TOOL_NAMES);
  const json = async () => ({ code, tools, context: parseTyped(context, "The context"), files: await inputFiles() });
  numberLines();
  const options = { of: dryRun ? "dry run" : "", json, writes: dryRun ? [] : ticked, starters: [runButton, dryButton] };
  const following = result.follow("token", dryRun ? "dry-run" : "execute", options);
  result.view.classList.add("used");
  result.view.scrollIntoView({ block: "nearest" });
  const { reply, refusal } = await following;
  if (reply) [codeThatRan, calledTools] = [code, reply.tool_calls.map((call) => call.name)];
  const lines = reply?.traceback?.matchAll(/^ *File "<code>", line (\d+)/gm) ?? [];
  const found = [...lines].at(-1) ?? (refusal?.startsWith("The context") ? null : refusal?.match(/\bline (\d+)/i));
  if (found && code === currentDraft().code) numberLines(Number(found[1]));
}

function save() {
  const { code, context, program } = currentDraft();
  if (!form.reportValidity()) return;
  return offerToSave({
    code,
    program,
    context: parseTyped(context, "The context"),
    called: code === codeThatRan ? calledTools : [],
  });
}

runButton.id = "run";
$("bar", HTMLElement).prepend(runButton, dryButton, result.stop);
$("tried", HTMLElement).append(result.view);
$("save-tried", HTMLElement).onclick = () => reporting($("draft-problem", HTMLElement), save);
form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
  const { target } = event;
  const isField = target instanceof HTMLTextAreaElement || target instanceof HTMLInputElement;
  if (!isField && target !== runButton && target !== dryButton) return;
  event.preventDefault();
  if (!event.repeat) run(event.shiftKey || target === dryButton);
});

/** The form itself is in page.html. @returns {Page} */
export function tryScreen() {
  async function refresh() {
    /** @type {Api.ToolList} */
    const { tools } = await read("token", "tools");
    const writes = tools.filter((tool) => tool.effect === "write").map((tool) => tool.name);
    keepInStep(ticks, writes, (name) => tickView(name), String);
    $("writes", HTMLElement).hidden = !writes.length;
  }
  return { view: null, refresh, seconds: 15 };
}
