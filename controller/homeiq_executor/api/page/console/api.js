// Requests to the service, and the tokens that they carry.

import { $, say } from "./dom.js";
import { Refusal, parse } from "./json.js";

const PATIENCE_MS = 10000;
export const TOKEN_NAMES = { token: "caller’s token", admin: "ADMIN_TOKEN" };
const NO_ANSWER = "The service does not answer.";

/** @param {number} ms */
export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
/** @param {TokenKind} kind */
export const saved = (kind) => sessionStorage.getItem(kind) ?? localStorage.getItem(kind) ?? "";
/** For a route that takes either kind. @returns {TokenKind} */
export const bestToken = () => (saved("admin") ? "admin" : "token");

/** @param {TokenKind} kind */
export function dropToken(kind) {
  sessionStorage.removeItem(kind);
  localStorage.removeItem(kind);
}

/**
 * `json` is sent as the body. Throws a Refusal if the service said no, and another error if it did not answer.
 * @param {TokenKind} kind @param {string} path @param {RequestInit & {json?: object, token?: string}} [options]
 */
export async function ask(kind, path, { json, token = saved(kind), ...options } = {}) {
  const headers = { ...options.headers, "X-Executor-Token": token };
  const body = json && { method: "POST", body: JSON.stringify(json) };
  let reply, detail;
  try {
    reply = await fetch(path, { signal: AbortSignal.timeout(PATIENCE_MS), ...body, ...options, headers });
    if (!reply.ok) ({ detail } = await reply.json()); // A proxy's own error page is no answer either.
  } catch (error) {
    if (!options.signal?.aborted) say($("outage", HTMLElement), `${NO_ANSWER} This page may be out of date.`);
    throw error;
  }
  say($("outage", HTMLElement));
  if (reply.ok) return reply;
  if (reply.status === 401 && token && token === saved(kind)) {
    dropToken(kind);
    dispatchEvent(new CustomEvent("tokens", { detail: `The service no longer accepts the ${TOKEN_NAMES[kind]}.` }));
  }
  /** @param {Api.FieldProblem} problem */
  const line = ({ loc, msg }) => (loc.length > 1 && !msg.includes(`${loc.at(-1)}`) ? `${loc.at(-1)}: ${msg}` : msg);
  throw new Refusal(Array.isArray(detail) ? detail.map(line).join("; ") : detail, reply.status);
}

/** @param {Parameters<typeof ask>} request */
export const read = async (...request) => parse(await (await ask(...request)).text());

/** For `catch`: gives null where the service has no such thing. @param {unknown} error */
export function nullIfAbsent(error) {
  if (error instanceof Refusal && error.status === 404) return null;
  throw error;
}

/** @param {unknown} error */
export const explain = (error) => (error instanceof Refusal ? error.message : NO_ANSWER);

/** Runs `work`, and says in `element` why it failed. @param {HTMLElement} element @param {() => unknown} work */
export async function reporting(element, work) {
  try {
    await work();
    say(element);
  } catch (error) {
    say(element, explain(error));
  }
}
