// Approvals: the calls that wait, and what became of each.
//
// A tap must decide only the card that was under the finger, so the list keeps still. A card that
// has ended stays in its place and shows its outcome where its buttons were, and a new card joins
// at the end.

import { ask, read } from "./api.js";
import { argumentsLine } from "./calls.js";
import {
  badge,
  heading,
  headline,
  item,
  keepInStep,
  link,
  list,
  make,
  note,
  notice,
  row,
  say,
  stack,
  titled,
} from "./dom.js";
import { Refusal, indented, parse } from "./json.js";
import { goTo, guarded } from "./steady.js";
import { dated } from "./values.js";

const READING_MS = 5000; // An outcome is shown for at least this long before new cards replace it.
const MOST_EARLIER_SHOWN = 20;
/** @typedef {{approve: boolean, pending: boolean, late?: boolean}} Tap A decision made in this tab */
let refreshing = Promise.resolve(); // Fetches run one at a time, so that an older list never replaces a newer one.

/**
 * @param {Api.EndedApproval} ended
 * @param {Tap | null} [tap] Null if this tab showed the question and made no decision
 * @returns {[Tone, string]}
 */
function outcomeOf({ tool, state, by, call, error }, tap) {
  const elsewhere = by !== "admin" || tap === null || tap?.late || (tap && tap.approve !== (state === "approved"));
  const where = !by || !elsewhere ? "" : by === "admin" ? " elsewhere" : ` elsewhere by ${by}`;
  const cause = error?.replace(`${tool}: `, "");
  /** @type {Record<string, [Tone, string]>} */
  const outcomes = {
    sending: ["busy", `${tool} was approved${where}, and is being sent…`],
    sent: ["good", `${tool} was approved${where} and sent.`],
    failed: [
      "bad",
      `${tool} was approved${where}, but the call failed, and may still have happened: ${cause ?? "no answer came"}`,
    ],
    not_sent: ["warn", `${tool} was approved${where}, but not sent: ${cause}`],
    denied: ["quiet", `${tool} was denied${where}. Nothing was sent.`],
    expired: ["quiet", `${tool} expired before anyone decided. Nothing was sent.`],
    withdrawn: ["quiet", `${tool} was withdrawn: ${cause}.`],
  };
  const [tone, text] = outcomes[state === "approved" ? call : state];
  return tap && elsewhere ? ["warn", `Your tap came too late. ${text}`] : [tone, text];
}

/** @param {Api.Approval} question */
export const askedBy = ({ caller, program, purpose }) =>
  note(`Asked by ${caller}`, program && `, in the program ${program}`, purpose && `: “${purpose}”`);

class Card {
  /** @type {Tap | null | undefined} */
  tap;
  /** @type {number | undefined} When this tab learnt that the question had ended */
  endedAt;
  #settled = false; // Whether the call's last state is known
  #left = badge("warn");
  #outcome = make("p", { hidden: true, tabIndex: -1, role: "status" });
  #retry = make("p", { className: "cause", hidden: true, role: "alert" });
  #buttons = make(
    "div",
    { className: "decide" },
    guarded("bad outline", "Deny", () => this.#decide(false)),
    guarded("good", "Approve", () => this.#decide(true)),
  );

  /** @param {Api.Approval} question @param {() => Promise<void>} refresh */
  constructor(question, refresh) {
    this.question = question;
    this.refresh = refresh;
    this.#left.classList.add("left");
    this.view = make(
      "div",
      { className: "card stack question" },
      headline(question.tool, this.#left),
      askedBy(question),
      titled("Why it asks", question.why && make("p", {}, question.why)),
      titled("Exactly what it asks to send", make("pre", {}, indented(question.arguments))),
      this.#buttons,
      this.#outcome,
      this.#retry,
      question.run_id && row(link(`runs/${question.run_id}`, "Open the run")),
    );
  }

  /** Shows an outcome in the place of the buttons, or with no text brings them back. @param {Tone} tone */
  #show(tone, text = "") {
    this.#buttons.hidden = Boolean(text);
    this.#outcome.className = `notice outcome ${tone}`;
    say(this.#outcome, text);
  }

  /** @param {boolean} approve */
  async #decide(approve) {
    const { id, tool } = this.question;
    /** @type {Tap} */
    const tap = (this.tap = { approve, pending: true });
    this.#show("busy", `${approve ? "Approving" : "Denying"} ${tool}…`);
    this.#outcome.focus({ preventScroll: true });
    try {
      await ask("admin", `approvals/${id}`, { json: { approve } });
    } catch (error) {
      tap.late = error instanceof Refusal && error.status === 404;
      const doubt = approve ? "may have been sent" : "may still be waiting";
      if (!tap.late && !this.endedAt)
        this.#show("warn", `The reply to your tap was lost, so ${tool} ${doubt}. Finding out…`);
    }
    await refreshing; // A list that was fetched before the tap arrived would still show the question.
    tap.pending = false;
    this.refresh().catch(() => {}); // The next poll reports a failure.
  }

  /** @param {boolean} waits @param {Api.EndedApproval | undefined} ended @param {number} now */
  update(waits, ended, now) {
    const { tool, expires } = this.question;
    if (ended) this.#show(...outcomeOf(ended, this.tap));
    else if (!waits && !this.#settled) {
      this.#show(
        "warn",
        `The service no longer knows this question, and may have restarted. Its run shows whether ${tool} was sent.`,
      );
    } else if (waits && !this.tap?.pending) {
      if (this.tap) say(this.#retry, "Your tap has not arrived, and the call still waits.");
      this.#show("quiet");
      this.tap = null;
    }
    this.#settled ||= Boolean(ended && ended.call !== "sending");
    if (ended || !waits) this.endedAt ??= performance.now();
    if (this.endedAt) say(this.#retry);
    this.view.classList.toggle("ended", Boolean(this.endedAt));
    this.#left.textContent = `${Math.max(Math.floor((Date.parse(expires) - now) / 1000), 0)} s left`;
  }
}

/** @param {Api.EndedApproval} ended */
function earlierView(ended) {
  const [tone, text] = outcomeOf(ended);
  return item(
    `approvals/${ended.id}`,
    make("span", { className: `toned ${tone}` }, text),
    argumentsLine(ended.arguments),
    note(`${dated(ended.ended)} · ${ended.caller}`),
  );
}

/** @param {string} [only] The id of the one question to show @returns {Page} */
export function approvalsScreen(only) {
  /** @type {Card[]} */
  let cards = [];
  const [questions, earlier, none] = [stack(), list(), Object.assign(notice("quiet"), { hidden: true })];
  const history = Object.assign(stack(heading("Earlier"), earlier), { hidden: true });

  async function fetchQuestions() {
    const reply = await ask("admin", "approvals");
    const now = Date.parse(reply.headers.get("Date") ?? ""); // The service's clock, which sets the expiry
    /** @type {[Api.Approval[], Api.EndedApproval[]]} */
    const [waiting, ended] = [parse(await reply.text()), await read("admin", "approvals/ended")];
    /** @param {Api.Approval} question */
    const lacksCard = ({ id }) => !cards.some((card) => card.question.id === id);
    const update = () => {
      for (const card of cards) {
        const { id } = card.question;
        card.update(
          waiting.some((one) => one.id === id),
          ended.find((one) => one.id === id),
          now,
        );
      }
    };
    update();
    const arrived = (only ? [...waiting, ...ended].filter(({ id }) => id === only).slice(0, 1) : waiting).filter(
      lacksCard,
    );
    if (arrived.length && cards.every(({ endedAt }) => endedAt && performance.now() - endedAt > READING_MS)) cards = [];
    const added = arrived.map((question) => new Card(question, refresh));
    const wasIdle = cards.length > 0 && cards.every((card) => card.endedAt);
    cards.push(...added);
    update();
    keepInStep(
      questions,
      cards,
      (card) => card.view,
      (card) => card.question.id,
    );
    const past = only ? [] : ended.filter(lacksCard).slice(0, MOST_EARLIER_SHOWN);
    keepInStep(earlier, past, earlierView, (one) => one.id + one.call);
    history.hidden = !past.length;
    const unknown =
      "The service does not know this question. It is old, or the service has restarted. Runs shows what was sent.";
    say(none, only ? (cards.length ? "" : unknown) : waiting.length ? "" : "Nothing waits for approval.");
    if (added.length && (wasIdle || added.length === cards.length)) goTo(added[0].view);
  }

  function refresh() {
    const fetched = refreshing.then(fetchQuestions);
    refreshing = fetched.catch(() => {});
    return fetched;
  }

  const title = only ? [row(link("approvals", "‹ All questions")), heading("A question")] : heading("Approvals");
  return { view: [title, questions, none, history], refresh, seconds: 1 };
}
