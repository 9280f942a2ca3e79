const PAUSE_MS = 2000;
const PATIENCE_MS = 10000;
const stale = document.getElementById("stale");
let shownAt = new Date();

async function refresh() {
  try {
    // Not location.href: fetch refuses an address that holds a password.
    const reply = await fetch(location.origin + location.pathname, {
      signal: AbortSignal.timeout(PATIENCE_MS),
    });
    if (!reply.ok) throw new Error(`status ${reply.status}`);
    show(new DOMParser().parseFromString(await reply.text(), "text/html"));
  } catch (error) {
    const time = shownAt.toLocaleTimeString();
    stale.textContent = `No news from the service (${error.message}). This is how it was at ${time}.`;
    stale.hidden = false;
    document.title = "no answer";
  }
  setTimeout(refresh, PAUSE_MS);
}

function show(page) {
  stale.hidden = true;
  document.title = page.title;
  if (!getSelection().isCollapsed) return; // Someone is copying a request id.
  for (const details of page.querySelectorAll("details")) {
    details.open = document.getElementById(details.id)?.open;
  }
  document.querySelector("main").replaceChildren(...page.querySelector("main").childNodes);
  shownAt = new Date();
}

setTimeout(refresh, PAUSE_MS);
