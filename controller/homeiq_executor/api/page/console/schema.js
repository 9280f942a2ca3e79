// What the console makes from a JSON Schema: sample values, and a form for a program's arguments.

function resolved(rule, root) {
  const target = rule?.$ref
    ?.split("/")
    .slice(1)
    .reduce((found, step) => found?.[step], root);
  const whole = { ...target, ...rule };
  const types = [whole.type].flat().filter((type) => type !== "null"); // A field that may be null can be left empty.
  return types.length === 1 ? { ...whole, type: types[0] } : whole;
}

function parametersOf(schema, root = schema) {
  const required = schema.required ?? [];
  const names = new Set([...required, ...Object.keys(schema.properties ?? {})]);
  const parameter = (name) => ({
    name,
    rule: resolved(schema.properties?.[name], root),
    required: required.includes(name),
  });
  return [...names].map(parameter);
}

function sampleOf(given, root, name, depth = 5) {
  const rule = resolved(given, root);
  const stated = [rule.examples?.[0], rule.default, rule.const, rule.enum?.[0]].find((value) => value !== undefined);
  if (stated !== undefined || !depth) return stated ?? null;
  const inner = (one) => sampleOf(one, root, name, depth - 1);
  const [choice] = rule.anyOf ?? rule.oneOf ?? [];
  if (choice) return inner(choice);
  const type = [rule.type].flat()[0];
  if (type === "boolean") return true;
  if (type === "integer" || type === "number") return rule.minimum ?? Math.min(1, numberOf(rule.maximum ?? 1));
  if (type === "array") return [inner(rule.items)];
  if (type === "object") {
    const required = parametersOf(rule, root).filter((parameter) => parameter.required);
    return Object.fromEntries(required.map((parameter) => [parameter.name, inner(parameter.rule)]));
  }
  const daysAgo = /^(end|stop|until|to$)/.test(name) ? 0 : 1; // So that a range is not empty
  const day = new Date(Date.now() - daysAgo * 864e5).toISOString().slice(0, 10);
  if (rule.format === "date") return day;
  return rule.format === "date-time" ? `${day}T00:00:00Z` : "example";
}

// Gives the field, and a function that reads it. An empty field reads as undefined, so that its default applies.
function fieldFor({ name, rule, required: mustBeGiven }) {
  const required = mustBeGiven && !("default" in rule);
  const choices = rule.enum ?? (rule.type === "boolean" ? [true, false] : null);
  const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));
  const usual = !("default" in rule)
    ? ""
    : rule.type === "string"
      ? asText(rule.default)
      : JSON.stringify(rule.default);
  if (choices) {
    const options = choices.map((choice, place) => make("option", { value: place }, asText(choice)));
    const select = make("select", { required }, make("option", { value: "" }, usual && `Default: ${usual}`), options);
    return [select, () => choices[select.value]];
  }
  const input = make("input", {
    type: rule.format === "date" ? "date" : "text",
    required,
    placeholder: usual,
    autocapitalize: "off",
    spellcheck: false,
  });
  const value = () => {
    if (!input.value) return undefined;
    if (rule.type === "string") return input.value;
    if (isNumeric(rule) && !/^\s*-?(0|[1-9]\d*)(\.\d+)?(e[-+]?\d+)?\s*$/i.test(input.value)) {
      throw new Refusal(`${name} must be a number, written as 1200 or 0.5.`);
    }
    return parseTyped(input.value, name);
  };
  return [input, value];
}

const isNumeric = (rule) => rule.type === "number" || rule.type === "integer";

// Gives the form's fields, and a function that reads the arguments from them.
function argumentsForm(schema) {
  const readers = [];
  const labelled = (parameter) => {
    const { name, rule, required } = parameter;
    const [field, value] = fieldFor(parameter);
    readers.push([name, value]);
    const form = field.matches("input") && rule.type !== "string" && (isNumeric(rule) ? "a number" : "as JSON");
    const about = present([rule.description, form, !required && "optional"]).join(" · ");
    return make("label", { className: "field" }, make("span", {}, revealed(name), " ", note(revealed(about))), field);
  };
  const fields = parametersOf(schema ?? {}).map(labelled);
  return [fields, () => Object.fromEntries(readers.map(([name, value]) => [name, value()]))];
}
