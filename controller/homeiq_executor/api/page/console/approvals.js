// Approvals: the calls that wait, and what became of each.
//
// A tap must decide only the card that was under the finger, so the list keeps still. A card that
// has ended stays in its place and shows its outcome where its buttons were, and a new card joins
// at the end. Where a card appears or moves all the same, its buttons are disabled for a moment.

const READING_MS = 5000; // An outcome is shown for at least this long before new cards replace it.
const MOST_EARLIER_SHOWN = 20;
const cards = new Map(); // By the question's id
let refreshing = Promise.resolve();
let pressed; // The button on which the latest press began, if it was enabled then

addEventListener("pointerdown", (event) => (pressed = event.target.closest("button:enabled")), true);

const holdCards = () => cards.forEach((card) => hold(card.buttons));

// Applies a change to the page, and briefly disables any buttons that the change moved.
function steadily(change) {
  const top = (card) => card.buttons.getBoundingClientRect().top;
  const before = new Map([...cards.values()].map((card) => [card, top(card)]));
  change();
  for (const card of cards.values()) if (before.get(card) !== top(card)) hold(card.buttons);
}

// Shows an outcome in the place of the card's buttons, or with no text brings the buttons back.
function showOutcome(card, tone, text) {
  card.buttons.hidden = Boolean(text);
  card.outcome.className = `notice outcome ${tone}`;
  say(card.outcome, text);
}

// Returns the tone and text for an ended question. `tap` is the decision made in this tab: null if
// there was none, and undefined for a question that has no card.
function outcomeOf({ tool, state, by, call, error }, tap) {
  const elsewhere = by !== "admin" || tap === null || tap?.late || (tap && tap.approve !== (state === "approved"));
  const where = !by || !elsewhere ? "" : by === "admin" ? " elsewhere" : ` elsewhere by ${by}`;
  const cause = error?.replace(`${tool}: `, "");
  const [tone, text] = {
    sending: ["busy", `${tool} was approved${where}, and is being sent…`],
    sent: ["good", `${tool} was approved${where} and sent.`],
    failed: ["bad", `${tool} was approved${where}, but the call failed, and may still have happened: ${cause}`],
    not_sent: ["warn", `${tool} was approved${where}, but not sent: ${cause}`],
    denied: ["quiet", `${tool} was denied${where}. Nothing was sent.`],
    expired: ["quiet", `${tool} expired before anyone decided. Nothing was sent.`],
    withdrawn: ["quiet", `${tool} was withdrawn: ${cause}.`],
  }[state === "approved" ? call : state];
  return tap && elsewhere ? ["warn", `Your tap came too late. ${text}`] : [tone, text];
}

async function decide(card, approve) {
  const { id, tool } = card.question;
  const tap = (card.tap = { approve, pending: true });
  steadily(() => showOutcome(card, "busy", `${approve ? "Approving" : "Denying"} ${tool}…`));
  card.outcome.focus({ preventScroll: true });
  try {
    await ask("admin", `approvals/${id}`, { json: { approve } });
  } catch (error) {
    tap.late = error.status === 404;
    const doubt = approve ? "may have been sent" : "may still be waiting";
    const lost = `The reply to your tap was lost, so ${tool} ${doubt}. Finding out…`;
    if (!tap.late && !card.ended)
      steadily(() => showOutcome(card, "warn", error.status === 401 ? error.message : lost));
  }
  await refreshing; // A list that was fetched before the tap arrived would still show the question.
  tap.pending = false;
  refreshApprovals();
}

function askedBy({ caller, program, purpose }) {
  return note(
    `Asked by ${caller}`,
    program && `, in the program ${program}`,
    purpose && [": “", revealed(purpose), "”"],
  );
}

function addCard(question) {
  const card = {
    question,
    tap: null,
    left: badge("warn left", ""),
    retry: make("p", { className: "cause", hidden: true }),
  };
  // A click with no `detail` comes from the keyboard. Any other must have begun on this same button.
  const choice = (tone, label, approve) =>
    button(tone, label, (event) => (!event.detail || pressed === event.target) && decide(card, approve));
  card.left.ariaLive = "off";
  card.buttons = make(
    "fieldset",
    { className: "decide" },
    choice("bad", "Deny", false),
    choice("good", "Approve", true),
  );
  card.outcome = make("p", { hidden: true, tabIndex: -1 });
  card.view = make(
    "div",
    { className: "card stack question" },
    row(make("b", {}, question.tool), card.left),
    askedBy(question),
    question.why && note(revealed(question.why)),
    titled("Exactly what it asks to send", make("pre", {}, visible(question.arguments, 2))),
    card.buttons,
    card.outcome,
    card.retry,
  );
  cards.set(question.id, card);
  $("questions").append(card.view);
}

function updateCard(card, waits, ended, now) {
  const { tool, expires } = card.question;
  if (ended) showOutcome(card, ...outcomeOf(ended, card.tap));
  else if (!waits && !card.settled) {
    showOutcome(
      card,
      "warn",
      `The service no longer knows this question, and may have restarted. Runs shows whether ${tool} was sent.`,
    );
  } else if (waits && card.tap && !card.tap.pending) {
    showOutcome(card, "");
    card.tap = null;
    say(card.retry, "Your tap has not arrived, and the call still waits.");
  }
  card.settled ||= ended && ended.call !== "sending";
  if (ended || !waits) card.ended ??= performance.now();
  if (card.ended) say(card.retry);
  card.view.classList.toggle("ended", Boolean(card.ended));
  card.left.textContent = `${Math.max(Math.floor((Date.parse(expires) - now) / 1000), 0)} s left`;
}

function dropCards(which) {
  for (const card of [...cards.values()].filter(which)) {
    card.view.remove();
    cards.delete(card.question.id);
  }
}

function earlierView(ended) {
  const [tone, text] = outcomeOf(ended);
  const title = make("span", { className: `toned ${tone}` }, text);
  const brief = make("code", { className: "brief" }, visible(ended.arguments));
  const summary = make("summary", {}, title, brief, note(`${dated(ended.ended)} · ${ended.caller}`));
  return make("details", { className: "card" }, summary, stack(askedBy(ended), block(visible(ended.arguments, 2))));
}

function showQuestions(waiting, ended, now) {
  const withId = (list, id) => list.find((question) => question.id === id);
  for (const [id, card] of cards) if (!withId(waiting, id)) updateCard(card, false, withId(ended, id), now);
  const arrived = waiting.filter((question) => !cards.has(question.id));
  const isRead = (card) => performance.now() - card.ended > READING_MS;
  if (arrived.length && [...cards.values()].every(isRead)) dropCards(isRead);
  arrived.forEach(addCard);
  for (const { id } of waiting) updateCard(cards.get(id), true, withId(ended, id), now);
  const earlier = ended.filter((question) => !cards.has(question.id)).slice(0, MOST_EARLIER_SHOWN);
  keepInStep($("ended-list"), earlier, (question) => question.id + question.call, earlierView);
  $("earlier").hidden = !earlier.length;
  $("nothing-waits").hidden = waiting.length > 0;
  say($("approvals-problem"));
}

// The questions are fetched on every screen, for the count in the menu.
async function fetchQuestions() {
  try {
    const reply = await ask("admin", "approvals");
    const waiting = parse(await reply.text());
    say($("waiting-count"), waiting.length ? `${waiting.length}` : "");
    if (!isOpen("approvals")) return;
    const ended = await read("admin", "approvals/ended");
    const now = Date.parse(reply.headers.get("Date")); // The service's clock, which sets the expiry
    steadily(() => showQuestions(waiting, ended, now));
  } catch (error) {
    steadily(() => {
      say($("approvals-problem"), explain(error));
      $("nothing-waits").hidden = true;
    });
  }
}

// Fetches run one at a time, so that an older list never replaces a newer one.
const refreshApprovals = () => (refreshing = refreshing.then(fetchQuestions));

screens.approvals = () => {
  dropCards((card) => card.ended);
  holdCards();
  return refreshApprovals();
};
// Rotating the phone moves every card. Ignore a change of height alone, which happens whenever the
// address bar hides.
let pageWidth = innerWidth;
addEventListener("resize", () => {
  if (pageWidth !== innerWidth) holdCards();
  pageWidth = innerWidth;
});
