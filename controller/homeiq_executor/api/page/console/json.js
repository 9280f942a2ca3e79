// JSON whose keys keep their order and whose numbers keep their digits, and the tab's own storage.

/** An error whose message is meant for the user. */
export class Refusal extends Error {
  /** @param {string} message */
  constructor(message, status = 0) {
    super(message);
    this.status = status;
  }
}

/** @param {any} value @returns {value is {rawJSON: string}} */
export const isRaw = (value) => Boolean(JSON.isRawJSON?.(value));
/** @param {any} value @returns {value is Record<string, any>} */
export const isObject = (value) =>
  value !== null && typeof value === "object" && !Array.isArray(value) && !isRaw(value);

/**
 * JavaScript sorts keys that look like integers, so each key gets a prefix while it is parsed, and a
 * proxy then lists the keys in their first order.
 * @param {string} text
 */
export function parse(text) {
  const prefixed = text.replace(/"[^"\\]*(?:\\.[^"\\]*)*"(\s*:)?/g, (found, colon) =>
    colon ? `"_${found.slice(1)}` : found,
  );
  return JSON.parse(prefixed, (_key, value, /** @type {{source: string} | undefined} */ parsed = undefined) => {
    if (typeof value === "number" && parsed && parsed.source !== String(value)) return JSON.rawJSON(parsed.source);
    if (!isObject(value)) return value;
    const names = Object.keys(value).map((key) => key.slice(1));
    return new Proxy(Object.fromEntries(names.map((name) => [name, value[`_${name}`]])), { ownKeys: () => names });
  });
}

/** JSON that a person typed into the field called `name`. @param {string} text @param {string} name */
export function parseTyped(text, name) {
  if (!text.trim()) return undefined;
  try {
    JSON.parse(text); // Parse the unmodified text first, so that an error's position is right.
  } catch (error) {
    throw new Refusal(`${name} is not JSON: ${/** @type {Error} */ (error).message}`);
  }
  return parse(text);
}

/** @param {unknown} value */
export const indented = (value) => JSON.stringify(value, null, 2);

/** Keeps a value until the tab is closed. Returns false if it is too large. @param {string} key @param {unknown} value */
export function keep(key, value, mostChars = Infinity) {
  const text = JSON.stringify(value);
  try {
    if (text.length <= mostChars) sessionStorage.setItem(key, text);
    return text.length <= mostChars;
  } catch {
    return false;
  }
}

/** @param {string} key */
export const kept = (key) => parse(sessionStorage.getItem(key) ?? "null");
