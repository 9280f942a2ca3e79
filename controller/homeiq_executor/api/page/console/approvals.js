// Approvals: the calls that wait. They are fetched on every screen, for the count in the menu.

const SETTLE_MS = 600;
let settling;

// When the list has moved, a finger on its way down could meet another call's button.
function holdButtons() {
  const hold = (held) => $("questions").querySelectorAll("button").forEach((button) => (button.disabled = held));
  hold(true);
  clearTimeout(settling);
  settling = setTimeout(hold, SETTLE_MS, false);
}

async function decide(question, approve) {
  try {
    await ask("admin", `approvals/${question.id}`, { method: "POST", body: JSON.stringify({ approve }) });
    say($("decided"), `You ${approve ? "approved" : "denied"} ${question.tool}.`);
  } catch (error) {
    say($("decided"), explain(error));
  }
  $("decided").focus();
  await showApprovals();
  holdButtons();
}

function questionView(question) {
  const button = (className, approve, label) =>
    make("button", { className, type: "button", onclick: () => decide(question, approve) }, label);
  return make(
    "div",
    { className: "card stack question" },
    make("p", { className: "row" }, make("b", {}, question.tool), make("span", { className: "badge warn left", ariaLive: "off" })),
    note(`Asked by ${question.caller}. This is exactly what will be sent:`),
    block(visible(question.arguments, 2)),
    make("div", { className: "decide" }, button("bad", false, "Deny"), button("good", true, "Approve")),
  );
}

async function showApprovals() {
  let questions = [];
  let now;
  try {
    const reply = await ask("admin", "approvals");
    now = Date.parse(reply.headers.get("Date")); // The service's clock, which sets the expiry
    questions = parse(await reply.text());
    say($("approvals-problem"));
  } catch (error) {
    say($("approvals-problem"), explain(error));
  }
  const moved = [...$("questions").children].some((view, place) => view.dataset.key !== questions[place]?.id);
  keepInStep($("questions"), questions, (question) => question.id, questionView);
  if (moved) holdButtons();
  $("questions").querySelectorAll(".left").forEach((left, place) => {
    const seconds = Math.floor((Date.parse(questions[place].expires) - now) / 1000);
    left.textContent = `${Math.max(seconds, 0)} s left`;
  });
  $("nothing-waits").hidden = questions.length > 0 || !$("approvals-problem").hidden;
  say($("waiting-count"), questions.length ? `${questions.length}` : "");
}

screens.approvals = () => {
  say($("decided"));
  return showApprovals();
};
