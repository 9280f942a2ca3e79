// The tokens, the menu, and the clock that keeps the screens fresh.

const POLL_MS = 1000;
let current;
let cameFrom;

screens.tokens = () => {
  for (const kind in TOKEN_NAMES) $(kind).value = saved(kind);
  $("remember").checked = "token" in localStorage;
};

$("token-form").onsubmit = (event) => {
  event.preventDefault();
  for (const kind in TOKEN_NAMES) {
    sessionStorage.removeItem(kind);
    localStorage.removeItem(kind);
    ($("remember").checked ? localStorage : sessionStorage).setItem(kind, $(kind).value.trim());
  }
  refused.clear();
  location.hash = cameFrom ?? (saved("token") ? "try" : "approvals");
};

function openScreen() {
  const named = location.hash.slice(1);
  const first = saved("token") ? "try" : saved("admin") ? "approvals" : "tokens";
  current = Object.hasOwn(screens, named) ? named : first;
  if (current !== "tokens") cameFrom = current;
  for (const link of document.querySelectorAll("nav a")) {
    const name = link.hash.slice(1);
    link.ariaCurrent = name === current ? "page" : null;
    $(`${name}-screen`).hidden = name !== current;
  }
  screens[current]();
}

async function poll(count) {
  if (!document.hidden) {
    await showApprovals();
    if (current === "runs" && count % 3 === 0) await screens.runs();
  }
  setTimeout(poll, POLL_MS, count + 1);
}

addEventListener("hashchange", openScreen);
openScreen();
poll(1);
