// The tokens, the menu, and the polling that keeps the screens up to date.

const POLL_MS = 1000;
const NEEDS = { try: "token", tools: "token", approvals: "admin", runs: "admin" }; // Programs takes either.
const PROBES = { token: "tools", admin: "approvals" }; // A route that only this kind of token opens
let cameFrom = "";

const signedIn = () => Boolean(saved("token") || saved("admin"));
const firstScreen = () => (saved("token") ? "try" : "approvals");

screens.tokens = () => {
  for (const kind in TOKEN_NAMES) $(kind).value = saved(kind);
  $("remember").checked = "token" in localStorage;
};

// The service says which kind a token is, so it does not matter in which field it was typed.
async function kindOf(token, field) {
  for (const kind of new Set([field, ...Object.keys(PROBES)])) {
    refused.delete(kind);
    try {
      await ask(kind, PROBES[kind], { token });
      return kind;
    } catch (error) {
      if (error.status !== 401) throw error;
    }
  }
  throw new Refusal(`The ${TOKEN_NAMES[field]} is wrong: the service knows no such token.`);
}

function keepTokens(tokens, storage) {
  for (const kind in TOKEN_NAMES) {
    sessionStorage.removeItem(kind);
    localStorage.removeItem(kind);
    storage?.setItem(kind, tokens[kind] ?? "");
  }
  refused.clear();
}

async function signIn() {
  const tokens = {};
  for (const field in TOKEN_NAMES) {
    const token = $(field).value.trim();
    if (!token) continue;
    const kind = await kindOf(token, field);
    if (tokens[kind] && tokens[kind] !== token)
      throw new Refusal("Both are callers’ tokens. The second field is for ADMIN_TOKEN.");
    tokens[kind] = token;
  }
  if (!tokens.token && !tokens.admin) throw new Refusal("Enter one token, or both.");
  keepTokens(tokens, $("remember").checked ? localStorage : sessionStorage);
  const needed = NEEDS[cameFrom];
  const target = cameFrom && (!needed || saved(needed)) ? cameFrom : firstScreen();
  history.replaceState(null, "", `#${target}`);
  openScreen();
}

$("token-form").onsubmit = (event) => {
  event.preventDefault();
  reporting($("tokens-problem"), signIn);
};

$("sign-out").onclick = () => {
  keepTokens();
  sessionStorage.removeItem("draft");
  location.reload(); // This also drops all that the screens have fetched.
};

function openScreen() {
  const address = location.hash.slice(1);
  const [named] = address.split("/");
  const known = Object.hasOwn(screens, named);
  if (known && named !== "tokens") cameFrom = address;
  const current = !signedIn() ? "tokens" : known ? named : firstScreen();
  for (const name in screens) $(`${name}-screen`).hidden = name !== current;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${current}` ? "page" : null;
  $("sign-out").hidden = !signedIn();
  scrollTo(0, 0);
  screens[current]();
}

async function poll(count) {
  if (!document.hidden && signedIn()) {
    await refreshApprovals();
    if (isOpen("runs") && count % 3 === 0) await screens.runs();
    if (!programsAreOff && count % 10 === 0) await fetchPrograms().catch(() => {});
  }
  setTimeout(poll, POLL_MS, count + 1);
}

addEventListener("hashchange", openScreen);
openScreen();
poll(0);
