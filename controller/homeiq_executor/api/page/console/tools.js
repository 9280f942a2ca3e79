// Tools: what the caller's token may call, and what to tell a model.

import { ask, read, reporting } from "./api.js";
import {
  $,
  alert,
  badge,
  button,
  card,
  code,
  fill,
  heading,
  headline,
  list,
  make,
  note,
  nothing,
  row,
  stack,
} from "./dom.js";
import { openInTry } from "./editor.js";
import { parametersOf } from "./schema.js";
import { asText, block } from "./values.js";

/** @param {import("./schema.js").Parameter} parameter */
function parameterView({ name, rule, required }) {
  const choices = (rule.enum?.map(asText) ?? [rule.type].flat()).join(" or ");
  const need = required ? "required" : "default" in rule ? `${asText(rule.default)} by default` : "optional";
  return make("p", {}, code(name), " ", note([choices, need, rule.description].filter(Boolean).join(" · ")));
}

/** @param {Api.ToolView} tool */
function toolView(tool) {
  const [example, problem] = [stack(), alert()];
  const asks = tool.approval && badge("busy", tool.approval === "always" ? "needs approval" : "may ask");
  const title = headline(tool.name, asks, badge(tool.effect === "write" ? "warn" : "quiet", tool.effect));
  const summary = make(
    "summary",
    { className: "item" },
    title,
    make("span", { className: "note brief" }, tool.description),
  );
  const gives = tool.output && note("Gives ", code(tool.signature.split(") -> ").at(-1)));
  const body = stack(
    make("p", {}, tool.description),
    make("div", {}, parametersOf(tool.input).map(parameterView)),
    gives,
    example,
    problem,
  );
  async function showExample() {
    /** @type {Api.SampleCall} */
    const sample = await read("token", `tools/${tool.name}/sample`);
    const open = button("busy plain", "Open in Try", () => openInTry({ code: sample.code, context: "" }));
    fill(
      example,
      block(sample.code),
      sample.problem
        ? note(`Change this sample before you run it: ${sample.problem}`)
        : tool.input.required?.length && note("Its values are made up. Put in your own."),
      row(open),
    );
  }
  return make("details", { ontoggle: () => example.hasChildNodes() || reporting(problem, showExample) }, summary, body);
}

/** @param {Api.ToolView} tool */
const stub = (tool) => `async def ${tool.signature}\n${tool.description.trim().replace(/^/gm, "    # ")}`;

/** @param {string} value */
function promptView(value) {
  const text = make("textarea", { id: "prompt", rows: 8, readOnly: true, value });
  const copy = button("busy", "Copy", () => {
    text.select(); // A page on plain HTTP has no navigator.clipboard.
    if (document.execCommand("copy")) copy.textContent = "Copied";
    copy.focus();
  });
  return card(row(make("label", { htmlFor: "prompt" }, "For a model’s prompt"), copy), text);
}

/** @returns {Page} */
export function toolsScreen() {
  const view = stack();
  async function refresh() {
    if (view.hasChildNodes()) return;
    /** @type {Api.ToolList} */
    const { tools } = await read("token", "tools");
    const prompt = await (await ask("token", "prompt")).text();
    // The prompt omits tools beyond a size limit. A model that is given this text cannot search for them.
    const leftOut = tools.filter((tool) => !prompt.includes(`${tool.name}(`));
    const none = nothing($("tools-off", HTMLElement).textContent || "This token is granted no tools.");
    fill(
      view,
      list(tools.length ? tools.map(toolView) : none),
      promptView([prompt, ...leftOut.map(stub)].join("\n\n")),
    );
  }
  return { view: [heading("Tools"), view], refresh };
}
