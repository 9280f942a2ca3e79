// A form for the arguments that a JSON Schema describes.

import { make, note } from "./dom.js";
import { Refusal, keep, kept, parseTyped } from "./json.js";
import { asText } from "./values.js";

/** @typedef {{name: string, rule: Schema, required: boolean}} Parameter */

/** @param {Schema} schema @returns {Parameter[]} */
export function parametersOf(schema) {
  /** @type {string[]} */
  const required = schema.required ?? [];
  return [...new Set([...required, ...Object.keys(schema.properties ?? {})])].map((name) => {
    const own = schema.properties?.[name];
    const [, folder, target] = own?.$ref?.split("/") ?? [];
    const rule = { ...schema[folder]?.[target], ...own };
    const types = [rule.type].flat().filter((type) => type !== "null"); // A field that may be null can be left empty.
    if (types.length === 1) rule.type = types[0];
    return { name, rule, required: required.includes(name) && !("default" in rule) };
  });
}

/** @param {Schema} rule */
const isNumeric = (rule) => rule.type === "number" || rule.type === "integer";

/** Each option's value is its JSON. @param {Parameter} parameter */
function fieldFor({ name, rule, required }) {
  /** @type {unknown[] | undefined} */
  const choices = rule.enum ?? (rule.type === "boolean" ? [true, false] : undefined);
  const usual = !("default" in rule)
    ? ""
    : rule.type === "string"
      ? asText(rule.default)
      : JSON.stringify(rule.default);
  const type = rule.format === "date" ? "date" : "text";
  if (!choices)
    return make("input", { name, type, required, placeholder: usual, autocapitalize: "off", spellcheck: false });
  const options = choices.map((choice) => make("option", { value: JSON.stringify(choice) }, asText(choice)));
  return make("select", { name, required }, make("option", { value: "" }, usual && `Default: ${usual}`), options);
}

/** An empty field reads as undefined, so that its default applies. @param {Parameter} parameter @param {HTMLInputElement | HTMLSelectElement} field */
function valueOf({ name, rule }, field) {
  if (!field.value) return undefined;
  if (rule.type === "string" && field.matches("input")) return field.value;
  if (isNumeric(rule) && !/^\s*-?(0|[1-9]\d*)(\.\d+)?(e[-+]?\d+)?\s*$/i.test(field.value)) {
    throw new Refusal(`${name} must be a number, written as 1200 or 0.5.`);
  }
  return parseTyped(field.value, name);
}

/** What is typed outlives a reload, under `key`. @param {Schema} schema @param {string} key */
export function argumentsForm(schema, key) {
  const fields = parametersOf(schema).map((parameter) => ({ ...parameter, field: fieldFor(parameter) }));
  const typed = new Map(kept(key));
  const view = fields.map(({ name, rule, required, field }) => {
    field.value = typed.get(name) ?? "";
    field.oninput = () => keep(key, [...typed.set(name, field.value)]);
    const form = field.matches("input") && rule.type !== "string" && (isNumeric(rule) ? "a number" : "as JSON");
    const about = [rule.description, form, !required && "optional"].filter(Boolean).join(" · ");
    return make("label", { className: "field" }, make("span", {}, name, " ", note(about)), field);
  });
  return { view, read: () => Object.fromEntries(fields.map((one) => [one.name, valueOf(one, one.field)])) };
}
