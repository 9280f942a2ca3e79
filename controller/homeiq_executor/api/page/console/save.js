// The dialog behind "Save as a program", in Try and in Runs.

import { ask, bestToken, nullIfAbsent, read, reporting } from "./api.js";
import { codeView } from "./code.js";
import { $, badge, fill, folded, make, note, row, say } from "./dom.js";
import { indented, isObject, isRaw, keep, kept, parseTyped } from "./json.js";
import { hold } from "./steady.js";
import { contentOf, unattendedView } from "./version.js";

/**
 * @typedef {object} Source
 * @property {string} code
 * @property {string[]} called The tools that a run of the code called
 * @property {unknown} [context] Each key becomes an argument, whose default is the value that was tried.
 * @property {Api.PastRun} [past] Its context's values are not kept, so each key becomes a required argument.
 * @property {Draft["program"]} [program]
 */

const [dialog, problem, submit] = [
  $("save", HTMLDialogElement),
  $("save-problem", HTMLElement),
  $("save-submit", HTMLElement),
];
const [name, description] = [$("save-name", HTMLInputElement), $("save-description", HTMLTextAreaElement)];
const [schema, ticks] = [$("save-input", HTMLTextAreaElement), $("save-tools", HTMLElement)];

/** @param {Element} parent */
export const tickedIn = (parent, which = ":checked") =>
  [...parent.querySelectorAll("input")].filter((box) => box.matches(`input${which}`)).map((box) => box.value);

/** @param {string} value @param {...Child} more */
export function tickView(value, checked = false, ...more) {
  return make("label", { className: "choice" }, make("input", { type: "checkbox", value, checked }), value, more);
}

/** @param {unknown} value */
function ruleFor(value) {
  const type = Array.isArray(value) ? "array" : isRaw(value) ? "number" : value === null ? undefined : typeof value;
  return { type, default: value };
}

/** @param {Source} source */
function schemaFor({ context, past, program }) {
  const required = past?.context_keys ?? [];
  const given = Object.entries(isObject(context) ? context : {}).filter(
    ([key]) => !program || !["state", "trigger"].includes(key),
  );
  const added = Object.fromEntries([
    ...required.map((key) => [key, {}]),
    ...given.map(([key, value]) => [key, ruleFor(value)]),
  ]);
  const declared = program?.input.properties ?? {};
  if (Object.keys(added).every((key) => key in declared)) return program ? indented(program.input) : "";
  return indented({ ...program?.input, properties: { ...added, ...declared }, ...(required.length && { required }) });
}

/** @param {Source} source @param {string[]} writes The tools that the dialog marks as writes */
async function save({ code, program }, writes) {
  const path = `programs/${name.value}`;
  const tools = tickedIn(ticks);
  const input = parseTyped(schema.value, "The schema");
  const json = { ...(program && contentOf(program)), code, description: description.value, input, tools };
  /** @type {Api.Program | null} */
  const existing = await read(bestToken(), path).catch(nullIfAbsent);
  const isTheEdited = name.value === program?.name && existing?.sha256 === program.sha256;
  if (existing && !isTheEdited && !confirm(`There is a program ${name.value} already. Save this as its new version?`))
    return;
  await ask(bestToken(), path, {
    method: "PUT",
    json: { ...json, writes: writes.filter((one) => tools.includes(one)) },
  });
  dialog.close();
  location.hash = path;
}

/** @param {Source} source */
export async function offerToSave(source) {
  const { code, called, past, program } = source;
  /** @type {Api.NamedTools} */
  const tools = await read(bestToken(), "tools/named", { json: { code } });
  const used = tools.filter((tool) => tool.named || called.includes(tool.name) || program?.tools.includes(tool.name));
  const others = tools.filter((tool) => !used.includes(tool));
  /** @param {Api.NamedTool} tool */
  const tick = (tool) => tickView(tool.name, used.includes(tool), tool.effect === "write" && badge("warn", "writes"));
  fill(
    ticks,
    row(used.length ? used.map(tick) : note("The code names no tool.")),
    others.length && folded("Other tools", row(others.map(tick))),
  );
  fill(
    $("save-code", HTMLElement),
    program?.when || program?.allow ? unattendedView(program) : null,
    codeView(code, program?.code),
  );
  // What was typed comes back if the dialog is opened again for the same code.
  const [origin, suggested] = [past?.run_id ?? "try", schemaFor(source)];
  const typed = kept("save")?.origin === origin ? kept("save") : {};
  name.value = typed.name ?? program?.name ?? "";
  description.value = typed.description ?? program?.description ?? past?.purpose ?? "";
  schema.value = typed.suggested === suggested ? typed.schema : suggested;
  dialog.oninput = () =>
    keep("save", { origin, suggested, name: name.value, description: description.value, schema: schema.value });
  dialog.onsubmit = async (event) => {
    event.preventDefault();
    if (submit.ariaDisabled) return;
    submit.ariaDisabled = "true";
    await reporting(problem, () =>
      save(
        source,
        tools.filter((tool) => tool.effect === "write").map((tool) => tool.name),
      ),
    );
    submit.ariaDisabled = null;
    problem.scrollIntoView({ block: "nearest" });
  };
  submit.textContent = bestToken() === "admin" ? "Save and approve" : "Propose to the owner";
  say(problem);
  hold(submit); // The dialog may open under the second tap of a double tap.
  dialog.showModal();
}

$("save-cancel", HTMLElement).onclick = () => dialog.close();
