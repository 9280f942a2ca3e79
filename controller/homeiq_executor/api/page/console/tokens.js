// Signing in and out.

import { TOKEN_NAMES, ask, dropToken, reporting, saved } from "./api.js";
import { $, say } from "./dom.js";
import { Refusal } from "./json.js";

/** @type {TokenKind[]} */
const KINDS = ["admin", "token"];
const PROBES = { token: "tools", admin: "approvals" }; // A route that only this kind of token opens
const [remember, problem] = [$("remember", HTMLInputElement), $("tokens-problem", HTMLElement)];

/** A line of .env may be pasted whole, with its name, quotes and comment. @param {string} text */
const bare = (text) =>
  text
    .trim()
    .replace(/^(export )?[A-Z_]*TOKEN\s*=\s*/, "")
    .replace(/\s+#.*/, "")
    .replace(/^(["'])(.*)\1$/, "$2");

/** The service says which kind a token is, so either field takes it. @param {string} token @param {TokenKind} field */
async function kindOf(token, field) {
  for (const kind of /[^!-~]/.test(token) ? [] : new Set([field, ...KINDS])) {
    try {
      await ask(kind, PROBES[kind], { token });
      return kind;
    } catch (error) {
      if (!(error instanceof Refusal && error.status === 401)) throw error;
    }
  }
  throw new Refusal(`The ${TOKEN_NAMES[field]} is wrong: the service knows no such token.`);
}

async function signIn() {
  /** @type {Map<TokenKind, string>} */
  const tokens = new Map();
  for (const field of KINDS) {
    const token = bare($(field, HTMLInputElement).value);
    if (!token) continue;
    const kind = await kindOf(token, field);
    if ((tokens.get(kind) ?? token) !== token)
      throw new Refusal("Both are callers’ tokens. The first field is for ADMIN_TOKEN.");
    tokens.set(kind, token);
  }
  if (!tokens.size) throw new Refusal("Enter one token, or both.");
  KINDS.forEach(dropToken);
  for (const [kind, token] of tokens) (remember.checked ? localStorage : sessionStorage).setItem(kind, token);
  if (location.hash === "#tokens") history.replaceState(null, "", "#");
  dispatchEvent(new CustomEvent("tokens"));
}

$("token-form", HTMLElement).onsubmit = (event) => {
  event.preventDefault();
  reporting(problem, signIn);
};

$("sign-out", HTMLElement).onclick = () => {
  KINDS.forEach(dropToken);
  sessionStorage.clear();
  location.reload(); // This also drops all that the screens have fetched.
};

/** The form itself is in page.html. @param {string} why It is shown in the place of another screen @returns {Page} */
export function tokensScreen(why) {
  for (const kind of KINDS) $(kind, HTMLInputElement).value = saved(kind);
  remember.checked = KINDS.some((kind) => localStorage.getItem(kind));
  say($("tokens-why", HTMLElement), why);
  say(problem);
  return { view: null };
}
